"""The demo, from an empty folder to a scored bank."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import count, cycle
from pathlib import Path

from priorchain import v1 as pb
from priorchain.chain.file_model import EngineName
from priorchain.chain.keys import Key
from priorchain.client import Client
from priorchain.demo import participants
from priorchain.demo.participants import Member
from priorchain.demo.task import Display, Scores, Settings, Task
from priorchain.member.kinds import kind_of
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.models.pinning import pinned
from priorchain.node.devnet import Devnet, NodeStatus
from priorchain.priors import Schema
from priorchain.roles import Agent, Journal, Validator
from priorchain.simulation import attacks
from priorchain_ledger import Amount, Fault

# Given the model and a name for the schema.
Preparation = Callable[[LanguageModel, str, Settings, Display], Task]


@dataclass(frozen=True)
class Result:
    schema: str
    members: list[Member]
    rounds: list[pb.Round]
    served_by: str
    nodes: list[NodeStatus]
    scores: Scores


def run(
    load: Callable[[], LanguageModel],
    prepare: Preparation,
    settings: Settings,
    display: Display,
    *,
    keep_in: Path | None,
) -> Result:
    """With `keep_in`, use that home's devnet and leave it up. Otherwise leave nothing behind."""
    model = load()
    with _network(keep_in, settings.engine) as (devnet, home), ExitStack() as stack:
        statuses = devnet.status()
        clients = [stack.enter_context(Client(node.endpoint)) for node in statuses]
        display.say(f"{len(clients)} nodes are up: {', '.join(c.endpoint for c in clients)}")
        display.say(f"Watch the rounds at {statuses[0].explorer}")
        follower = clients[-1]  # on the embedded engine, node 0 orders the blocks
        name = _free_name(follower)
        task = prepare(model, name, settings, display)
        _found(follower, devnet.faucet(), *pinned(task.schema, task.basis, model), settings)
        del model  # a logit schema's later steps work on what it has read

        members = _members(clients, home, task, settings)
        participants.seat_all(members, devnet.faucet(), settings.rounds)
        display.say(f"Staked and seated {settings.agents} agents and {len(task.judges)} validators")
        rounds = []
        for round in participants.play(members, follower, name, settings.rounds):
            display.round_closed(round, members)
            rounds.append(round)

        display.say("Scoring the bank, and fitting the baselines")
        scores = task.score(follower.bank(name))
        return Result(name, members, rounds, follower.endpoint, _agreed(devnet, clients), scores)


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


def _found(client: Client, faucet: Key, schema: Schema, basis: bytes, settings: Settings) -> None:
    signal = kind_of(schema, basis).min_signal if client.status().protocol_version > 1 else 0
    rules = replace(schema.rules, interval_ms=0, min_signal=signal)
    founder, schema = Key.generate(), replace(schema, rules=rules)
    pool = Amount(settings.rounds * (schema.rules.agent_reward + schema.rules.validator_reward))
    participants.enrol(client, faucet, founder, f"{schema.name}-founder", settings.rounds)
    client.create_schema(founder, schema, basis)
    client.fund(founder, schema.name, pool)


def _members(clients: list[Client], home: Path, task: Task, settings: Settings) -> list[Member]:
    schema, nodes = task.schema, cycle(clients)

    def seat(role: pb.Role.ValueType) -> tuple[Client, Key, str, Journal]:
        client, key = next(nodes), Key.generate()
        return (
            client,
            key,
            schema.name,
            Journal.under(home, client.chain_id, schema.name, key.address, role),
        )

    members, attack_names = [], cycle(attacks.ATTACKS)
    for index, work in enumerate(task.agents):
        kind, behaviour = "honest", work.behaviour
        if index >= settings.honest:
            kind = next(attack_names)
            behaviour = attacks.Corrupted(
                behaviour, attacks.ATTACKS[kind], f"{settings.seed}/{index}"
            )
        agent = Agent(*seat(pb.ROLE_AGENT), behaviour, is_exhausted=work.is_exhausted)
        members.append(Member(f"agent-{index}", kind, agent))
    for index, judge in enumerate(task.judges):
        validator = Validator(*seat(pb.ROLE_VALIDATOR), judge)
        members.append(Member(f"validator-{index}", "honest", validator))
    return members


def _agreed(devnet: Devnet, clients: list[Client]) -> list[NodeStatus]:
    height = min(client.status().height for client in clients)
    if len({client.block(height).state_hash for client in clients}) != 1:
        raise Fault(f"the nodes disagree about the state at height {height}")
    return devnet.status()
