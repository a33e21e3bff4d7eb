"""The demo, from an empty folder to a scored bank."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count, cycle
from pathlib import Path

from priorchain import v1 as pb
from priorchain.chain.file_model import EngineName
from priorchain.chain.keys import Key
from priorchain.client import Client
from priorchain.demo import adapter, classifier, logits, participants
from priorchain.demo.options import DemoOptions
from priorchain.demo.participants import Member
from priorchain.demo.task import HONEST, Demo, Display, Played, Scores, Settings
from priorchain.member import kinds
from priorchain.member.corpus import Tally
from priorchain.member.kinds.adapter import AdapterInfo
from priorchain.member.kinds.classifier import ClassifierInfo
from priorchain.member.kinds.interface import Judging, Learning
from priorchain.member.kinds.logits import LogitsInfo
from priorchain.member.privacy.spent import SpentBudget, privacy_spent
from priorchain.member.rounds.duties import Duties
from priorchain.member.schemas.creation import create_schema
from priorchain.member.schemas.design import Design
from priorchain.node.devnet import Devnet, NodeStatus
from priorchain.priors import Prior
from priorchain.roles import Agent, Journal, Validator
from priorchain.roles.validator import Examiner
from priorchain.simulation import attacks
from priorchain.simulation.choosing import choose
from priorchain.simulation.designs import design_of
from priorchain.simulation.records import corpus_of
from priorchain_ledger import Amount, Fault, Reason, Rejected

DEMOS = {
    ClassifierInfo.name: classifier.DEMO,
    AdapterInfo.name: adapter.DEMO,
    LogitsInfo.name: logits.DEMO,
}


@dataclass(frozen=True)
class Result:
    schema: str
    members: list[Member]
    rounds: list[pb.Round]
    served_by: str
    nodes: list[NodeStatus]
    scores: Scores
    read: Tally | None
    published: Prior | None  # the first member's first prior, if it is private
    spent: list[SpentBudget]  # by that member


def run(options: DemoOptions, display: Display, *, keep_in: Path | None) -> Result:
    """With `keep_in`, use that home's devnet and leave it up. Otherwise leave nothing behind."""
    demo = choose(DEMOS, options)
    settings = _settings(demo, options)
    model = options.load_model()
    task = demo.deal(model, settings)
    with _network(keep_in, settings.engine) as (devnet, home), ExitStack() as stack:
        statuses = devnet.status()
        clients = [stack.enter_context(Client(node.endpoint)) for node in statuses]
        display.say(f"{len(clients)} nodes are up: {', '.join(c.endpoint for c in clients)}")
        display.say(f"Watch the rounds at {statuses[0].explorer}")
        follower = clients[-1]  # on the embedded engine, node 0 orders the blocks
        name = _free_name(follower)
        if task.story:
            display.say(task.story)
        design = design_of(
            options.kind, model, task.sample, demo.epsilon, display.progress, **task.design_options
        )
        kind = kinds.kind_of(design.schema, design.basis)
        _found(follower, devnet.faucet(), name, design, settings)

        homes = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def duties_of(member: int) -> Duties:
            own = {"epsilon": demo.epsilon, "home": homes / str(member)}
            return Duties.of(kind, model, **own, **task.member_options)

        duties = duties_of(0)
        with display.progress("Reading everyone's text", len(task.agents) + 1) as advance:
            judges = [duties.judge(corpus_of(holdout)) for holdout in task.holdouts]
            advance(1)
            agents = []
            for number, records in enumerate(task.agents):
                agents.append(duties_of(number).learner(corpus_of(records)))
                advance(1)
        members = _members(clients, home, name, agents, judges, duties.examiner, settings)
        participants.seat_all(members, devnet.faucet(), settings.rounds)
        display.say(
            f"Staked and seated {len(agents)} agents and {len(members) - len(agents)} validators"
        )
        rounds = []
        for round in participants.play(members, follower, name, settings.rounds):
            display.round_closed(round, members)
            rounds.append(round)

        display.say("Scoring the bank, and fitting the baselines")
        scores = task.score(Played(duties, agents, judges, follower.bank(name)))
        nodes = _agreed(devnet, clients)
        first = (s for s in rounds[0].submissions if s.address == members[0].loop.account)
        return Result(
            schema=name,
            members=members,
            rounds=rounds,
            served_by=follower.endpoint,
            nodes=nodes,
            scores=scores,
            read=task.read,
            published=follower.prior(next(first).prior_id) if demo.epsilon else None,
            spent=privacy_spent(homes / "0"),
        )


def _settings(demo: Demo, options: DemoOptions) -> Settings:
    agents = options.agents or demo.agents
    byzantine = demo.byzantine if options.byzantine is None else options.byzantine
    if byzantine >= agents:
        cause = f"--byzantine {byzantine} leaves no honest agent among --agents {agents}"
        raise Rejected(Reason.BAD_ARGUMENT, cause)
    return Settings(
        agents=agents,
        byzantine=byzantine,
        rounds=options.rounds or demo.rounds,
        seed=options.seed,
        engine=options.engine,
        corpus=options.corpus,
        tokens=options.tokens,
        attacks=demo.attacks,
    )


@contextmanager
def _network(keep_in: Path | None, engine: EngineName | None) -> Iterator[tuple[Devnet, Path]]:
    with ExitStack() as cleanup:
        home = keep_in or Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        devnet = Devnet(home)
        devnet.up(engine=engine)
        if keep_in is None:
            cleanup.callback(devnet.down)
        yield devnet, home


def _free_name(client: Client) -> str:
    taken = {status.name for status in client.schemas()} | {i.name for i in client.identities()}
    names = (f"demo-{number}" if number > 1 else "demo" for number in count(1))
    return next(name for name in names if taken.isdisjoint({name, f"{name}-founder"}))


def _found(client: Client, faucet: Key, name: str, design: Design, settings: Settings) -> None:
    founder, rules = Key.generate(), design.schema.rules
    pool = Amount(settings.rounds * (rules.agent_reward + rules.validator_reward))
    participants.enrol(client, faucet, founder, f"{name}-founder", settings.rounds)
    create_schema(client, founder, name, design, open=True, interval=0, fund=pool)


def _members(
    clients: list[Client],
    home: Path,
    schema: str,
    agents: list[Learning],
    judges: list[Judging],
    examiner: Callable[[], Examiner | None],
    settings: Settings,
) -> list[Member]:
    nodes = cycle(clients)

    def seat(role: pb.Role.ValueType, key: Key) -> tuple[Client, Key, str, Journal]:
        client = next(nodes)
        return client, key, schema, Journal.under(home, client.chain_id, schema, key.address, role)

    members, validators = [], []
    for index, work in enumerate(agents):
        key, kind, behaviour = Key.generate(), settings.behaviour_of(index), work.behaviour
        if attack := attacks.ATTACKS.get(kind):
            behaviour = attacks.Corrupted(behaviour, attack, f"{settings.seed}/{index}")
        place = seat(pb.ROLE_AGENT, key)
        agent = Agent(*place, behaviour, is_exhausted=work.is_exhausted, never_settles=True)
        members.append(Member(f"agent-{index}", kind, agent))
        if kind == HONEST and work.judge and not judges:
            validator = Validator(
                agent.client, *seat(pb.ROLE_VALIDATOR, key)[1:], work.judge, examiner=examiner()
            )
            validators.append(Member(f"agent-{index}", kind, validator))
    for index, judging in enumerate(judges):
        validator = Validator(
            *seat(pb.ROLE_VALIDATOR, Key.generate()), judging.judge, examiner=examiner()
        )
        validators.append(Member(f"validator-{index}", HONEST, validator))
    return [*members, *validators]


def _agreed(devnet: Devnet, clients: list[Client]) -> list[NodeStatus]:
    height = min(client.status().height for client in clients)
    if len({client.block(height).state_hash for client in clients}) != 1:
        raise Fault(f"the nodes disagree about the state at height {height}")
    return devnet.status()
