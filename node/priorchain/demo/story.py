"""The demo, from an empty folder to a scored bank."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import count, cycle
from pathlib import Path
from typing import Protocol

from priorchain import v1 as pb
from priorchain.chain.documents import EngineName
from priorchain.chain.keys import Key
from priorchain.client import Client
from priorchain.demo import cast
from priorchain.demo.cast import Member
from priorchain.devnet import Devnet, NodeStatus
from priorchain.model.language_model import LanguageModel
from priorchain.model.logits.basis import Basis
from priorchain.model.logits.design import design_schema, general_tokens
from priorchain.model.logits.fitting import DEFAULT_MIN_DOCUMENTS, Background, Learner
from priorchain.model.logits.judge import HoldoutJudge
from priorchain.model.logits.reader import Reader
from priorchain.model.logits.reading import Reading
from priorchain.priors import Schema
from priorchain.roles import Agent, Behaviour, Journal, Validator
from priorchain.simulation import attacks, baselines, texts
from priorchain_ledger import Amount, Fault


@dataclass(frozen=True)
class Settings:
    model: str
    corpus: Path | None
    agents: int
    byzantine: int
    rounds: int
    tokens: int
    seed: int
    engine: EngineName | None

    @property
    def honest(self) -> int:
        return self.agents - self.byzantine


class Audience(Protocol):
    def say(self, line: str) -> None: ...

    def progress(self, what: str, total: int) -> AbstractContextManager[Callable[[int], None]]: ...

    def round_closed(self, round: pb.Round, members: list[Member]) -> None: ...


@dataclass(frozen=True)
class Result:
    schema: str
    members: list[Member]
    rounds: list[pb.Round]
    served_by: str
    nodes: list[NodeStatus]
    test_tokens: int
    perplexity: dict[str, float]


@dataclass(frozen=True)
class _Prepared:
    schema: Schema
    basis: Basis
    background: Background
    test: Reading
    holdouts: list[Reading]
    agents: list[Reading]


def run(settings: Settings, audience: Audience, *, keep_in: Path | None) -> Result:
    """With `keep_in`, use that home's devnet and leave it up. Otherwise leave nothing behind."""
    documents = texts.corpus_documents(settings.corpus, settings.agents)
    audience.say(f"Loading {settings.model}")
    model = LanguageModel(settings.model)
    with _network(keep_in, settings.engine) as (devnet, home), ExitStack() as stack:
        statuses = devnet.status()
        clients = [stack.enter_context(Client(node.endpoint)) for node in statuses]
        audience.say(f"{len(clients)} nodes are up: {', '.join(c.endpoint for c in clients)}")
        audience.say(f"Watch the rounds at {statuses[0].explorer}")
        follower = clients[-1]  # on the embedded engine, node 0 orders the blocks
        prepared = _prepare(model, documents, _free_name(follower), settings, audience)
        del model  # every later step works on the readings
        name = prepared.schema.name

        _found(follower, devnet.faucet(), prepared, settings.rounds)
        members = _members(clients, home, prepared, settings)
        cast.seat_all(members, devnet.faucet(), settings.rounds)
        audience.say(
            f"Staked and seated {settings.agents} agents and {texts.VALIDATORS} validators"
        )
        rounds = []
        for round in cast.play(members, follower, name, settings.rounds):
            audience.round_closed(round, members)
            rounds.append(round)

        audience.say("Scoring the bank, and fitting the baselines")
        network = prepared.test.with_bank(follower.bank(name))
        perplexity = _perplexities(prepared, network, settings)
        nodes = _agreed(devnet, clients)
        return Result(name, members, rounds, follower.endpoint, nodes, len(network), perplexity)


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


def _prepare(
    model: LanguageModel, documents: list[str], name: str, settings: Settings, audience: Audience
) -> _Prepared:
    dealt = texts.deal(
        model, documents, agents=settings.agents, tokens=settings.tokens, seed=settings.seed
    )
    tokens = dealt.tokens + 2 * general_tokens(dealt.sample)  # written, and then read
    with audience.progress(f"Reading {tokens} tokens, once each", tokens) as advance:
        schema, basis = design_schema(model, name, dealt.sample, on_tokens=advance)
        reader = Reader(model, schema, basis)
        background = reader.background(advance)
        test, *rest = (
            reader.read(text, advance) for text in (dealt.test, *dealt.holdouts, *dealt.agents)
        )
    schema = replace(schema, rules=replace(schema.rules, interval_ms=0))
    holdouts, agents = rest[: texts.VALIDATORS], rest[texts.VALIDATORS :]
    return _Prepared(schema, basis, background, test, holdouts, agents)


def _found(client: Client, faucet: Key, prepared: _Prepared, rounds: int) -> None:
    founder, schema = Key.generate(), prepared.schema
    pool = Amount(rounds * (schema.rules.agent_reward + schema.rules.validator_reward))
    cast.enrol(client, faucet, founder, f"{schema.name}-founder", rounds)
    client.create_schema(founder, schema, prepared.basis.encode())
    client.fund(founder, schema.name, pool)


def _members(
    clients: list[Client], home: Path, prepared: _Prepared, settings: Settings
) -> list[Member]:
    schema, nodes = prepared.schema, cycle(clients)

    def seat(role: pb.Role.ValueType) -> tuple[Client, Key, str, Journal]:
        client, key = next(nodes), Key.generate()
        return (
            client,
            key,
            schema.name,
            Journal.under(home, client.chain_id, schema.name, key.address, role),
        )

    members, attack_names = [], cycle(attacks.ATTACKS)
    for index, text in enumerate(prepared.agents):
        # A small corpus has only one document for each agent.
        guard = min(DEFAULT_MIN_DOCUMENTS, len(text.documents.unique()))
        kind = "honest"
        behaviour: Behaviour = Learner(text, prepared.background, guard)
        if index >= settings.honest:
            kind = next(attack_names)
            behaviour = attacks.corrupt(
                behaviour, attacks.ATTACKS[kind], f"{settings.seed}/{index}"
            )
        members.append(Member(f"agent-{index}", kind, Agent(*seat(pb.ROLE_AGENT), behaviour)))
    for index, holdout in enumerate(prepared.holdouts):
        validator = Validator(*seat(pb.ROLE_VALIDATOR), HoldoutJudge(holdout, schema.rules.probe))
        members.append(Member(f"validator-{index}", "honest", validator))
    return members


def _perplexities(prepared: _Prepared, network: Reading, settings: Settings) -> dict[str, float]:
    def fitted_on(text: Reading) -> float:
        bank = baselines.fit_in_rounds(text, prepared.holdouts, prepared.schema, settings.rounds)
        return prepared.test.shifted(bank).perplexity()

    return {
        "base": prepared.test.perplexity(),
        "isolated": fitted_on(prepared.agents[0]),
        "network": network.perplexity(),
        "pooled": fitted_on(Reading.join(prepared.agents[: settings.honest])),
    }


def _agreed(devnet: Devnet, clients: list[Client]) -> list[NodeStatus]:
    height = min(client.status().height for client in clients)
    if len({client.block(height).state_hash for client in clients}) != 1:
        raise Fault(f"the nodes disagree about the state at height {height}")
    return devnet.status()
