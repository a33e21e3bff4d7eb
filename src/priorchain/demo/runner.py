"""The demo, from an empty folder to a scored bank."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count, cycle
from pathlib import Path

from priorchain import v1 as pb
from priorchain.chain.file_model import EngineName
from priorchain.chain.keys import Key
from priorchain.client import Client
from priorchain.demo import adapter, logits, participants
from priorchain.demo.options import DemoOptions
from priorchain.demo.participants import Member
from priorchain.demo.task import Demo, Display, Played, Scores, Settings
from priorchain.member import kinds
from priorchain.member.corpus import Tally
from priorchain.member.kinds.adapter import AdapterInfo
from priorchain.member.kinds.info import Job
from priorchain.member.kinds.interface import Judging, Learning
from priorchain.member.kinds.logits import LogitsInfo
from priorchain.member.rounds.duties import Duties
from priorchain.member.schemas.creation import create_schema
from priorchain.member.schemas.design import Design
from priorchain.node.devnet import Devnet, NodeStatus
from priorchain.priors.stated_privacy import StatedPrivacy
from priorchain.roles import Agent, Journal, Validator
from priorchain.simulation import attacks
from priorchain.simulation.choosing import choose
from priorchain.simulation.records import corpus_of
from priorchain_ledger import Amount, Fault, Reason, Rejected

DEMOS = {AdapterInfo.name: adapter.DEMO, LogitsInfo.name: logits.DEMO}


@dataclass(frozen=True)
class Result:
    schema: str
    members: list[Member]
    rounds: list[pb.Round]
    served_by: str
    nodes: list[NodeStatus]
    scores: Scores
    read: Tally | None


def run(options: DemoOptions, display: Display, *, keep_in: Path | None) -> Result:
    """With `keep_in`, use that home's devnet and leave it up. Otherwise leave nothing behind."""
    demo = choose(DEMOS, options)
    settings = _settings(demo, options)
    model = options.load(options.model)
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
        info, sample = kinds.named(options.kind), corpus_of(task.sample)
        usual = info.options[Job.DESIGN]()
        kind = info.implementation().design(model, name, sample, usual, display.progress)
        design = Design.of(kind, model, StatedPrivacy(epsilon=None), sample.tally)
        _found(follower, devnet.faucet(), name, design, settings)

        duties = Duties.of(kind, model, **task.member_options)
        with display.progress("Reading everyone's text", len(task.agents) + 1) as advance:
            judges = [duties.judge(corpus_of(holdout)) for holdout in task.holdouts]
            advance(1)
            agents = []
            for records in task.agents:
                agents.append(duties.learner(corpus_of(records)))
                advance(1)
        members = _members(clients, home, name, agents, judges, settings)
        participants.seat_all(members, devnet.faucet(), settings.rounds)
        display.say(f"Staked and seated {len(agents)} agents and {len(judges)} validators")
        rounds = []
        for round in participants.play(members, follower, name, settings.rounds):
            display.round_closed(round, members)
            rounds.append(round)

        display.say("Scoring the bank, and fitting the baselines")
        scores = task.score(Played(duties, agents, judges, follower.bank(name)))
        nodes = _agreed(devnet, clients)
        return Result(name, members, rounds, follower.endpoint, nodes, scores, task.read)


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
    settings: Settings,
) -> list[Member]:
    nodes = cycle(clients)

    def seat(role: pb.Role.ValueType) -> tuple[Client, Key, str, Journal]:
        client, key = next(nodes), Key.generate()
        return client, key, schema, Journal.under(home, client.chain_id, schema, key.address, role)

    members, attack_names = [], cycle(attacks.ATTACKS)
    for index, work in enumerate(agents):
        kind, behaviour = "honest", work.behaviour
        if index >= settings.honest:
            kind = next(attack_names)
            behaviour = attacks.Corrupted(
                behaviour, attacks.ATTACKS[kind], f"{settings.seed}/{index}"
            )
        agent = Agent(*seat(pb.ROLE_AGENT), behaviour, is_exhausted=work.is_exhausted)
        members.append(Member(f"agent-{index}", kind, agent))
    for index, judging in enumerate(judges):
        validator = Validator(*seat(pb.ROLE_VALIDATOR), judging.judge)
        members.append(Member(f"validator-{index}", "honest", validator))
    return members


def _agreed(devnet: Devnet, clients: list[Client]) -> list[NodeStatus]:
    height = min(client.status().height for client in clients)
    if len({client.block(height).state_hash for client in clients}) != 1:
        raise Fault(f"the nodes disagree about the state at height {height}")
    return devnet.status()
