"""The state machine, driven in-process on real SQLite, with block times that tests supply."""

import tempfile
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from priorchain import v1 as pb
from priorchain.chain import transactions, wire
from priorchain.chain.genesis import Genesis, GenesisAccount
from priorchain.chain.keys import Key
from priorchain.chain.parameters import Parameters
from priorchain.chain.signals import Signal
from priorchain.priors import Bank, Prior, Rules, Schema
from priorchain.simulation.chain import LocalChain
from priorchain.simulation.rounds import RoundDriver
from priorchain_ledger import Amount, Rejected, money
from priorchain_ledger.hashing import sha256
from priorchain_ledger.money import Pool
from priorchain_ledger.store import Store

tokens = Amount.tokens
CHAIN_ID = "test"
SHAPE = (2, 5)
GOOD, USELESS, HARMFUL = 20_000, 0, -20_000  # gains with qualities 750, 500 and 250
WORTHWHILE, WORTHLESS = [0, 0, 9_000, 0, 0, 0, 0], [0] * 7  # appraisals; the first peaks at 1
BOTH_VERSIONS = pytest.mark.parametrize("version", [1, 3])  # the oldest and the newest


@cache
def key(name):
    return Key.from_seed(sha256(name.encode()))


ALICE, BOB, BANKER, NODE, OTHER_NODE = map(key, ["alice", "bob", "banker", "node", "other node"])


@contextmanager
def rejected(reason, match=None):
    with pytest.raises(Rejected, match=match) as caught:
        yield
    assert caught.value.reason == reason, caught.value


def prior(signs="+-0+0", scale=1_000):
    """Both elements get the same signs."""
    row = ["-0+".index(sign) - 1 for sign in signs]
    return Prior.from_signs([row, row], [scale, scale])


def random_prior(random, shape, density):
    signs = random.choice([-1, 0, 1], shape, p=[density / 2, 1 - density, density / 2])
    return Prior.from_signs(signs, random.integers(0, 8_000_001, shape[0]))


def make_schema(name="code", shape=SHAPE, rules=None, **fields):
    schema = Schema(
        name=name,
        model_id="some/model",
        model_fingerprint=bytes(32),
        tokenizer_fingerprint=bytes(32),
        candidates=tuple(range(shape[1])),
        candidate_text=tuple(map(str, range(shape[1]))),
        elements=shape[0],
        basis_kind="none",
        basis_parts=(),
        rules=replace(Rules(window_ms=10_000, interval_ms=0), **rules or {}),
    )
    return replace(schema, **fields)


def make_genesis(version=1, **parameters):
    """No fees unless a test asks for them, so that sums stay round."""
    nodes = [
        GenesisAccount(address=k.address, balance=tokens(0), stake=tokens(1_000), node_key=k.public)
        for k in (NODE, OTHER_NODE)
    ]
    people = [GenesisAccount(address=k.address, balance=tokens(1_000)) for k in (ALICE, BOB)]
    banker = GenesisAccount(address=BANKER.address, balance=tokens(10**9 - 4_000))
    parameters = {"fee": "0", "fee_per_byte": "0", "unbonding_ms": 20_000} | parameters
    return Genesis(
        protocol_version=version,
        chain_id=CHAIN_ID,
        time_ms=0,
        parameters=Parameters(**parameters),
        accounts=(*nodes, *people, banker),
    )


@cache
def blank_ledger():
    """Migrating an empty file takes longer than most tests do."""
    with tempfile.TemporaryDirectory() as scratch:
        Store(file := Path(scratch, "ledger.db")).close()
        return file.read_bytes()


class Chain(LocalChain):
    def __init__(self, path, engine="embedded", version=1, **parameters):
        genesis = make_genesis(version, **parameters).model_copy(update={"engine": engine})
        if not path.exists():
            path.write_bytes(blank_ledger())
        super().__init__(path, genesis, NODE)

    def restart(self):
        self.close()
        self.open()

    def check(self, raw):
        return self.machine.check(transactions.verify(raw, CHAIN_ID))

    def signal(self, owner, version=2, delay=2):
        address = Signal(version, self.machine.head.height + 1 + delay).address
        self.send(owner, authorise={"operator": address})

    def upgrade(self):
        """Both nodes' owners signal, and the next version's first block follows."""
        for owner in (NODE, OTHER_NODE):
            self.send(BANKER, transfer={"recipient": owner.address, "amount": tokens(1)})
            self.signal(owner, self.machine.version + 1, delay=0)
        return self.block(*self.machine.fence())

    def wait(self, ms):
        for start in range(0, ms, 5_000):
            self.block(after_ms=min(5_000, ms - start))

    def scan(self, kind, *prefix):
        return self.read(lambda ledger: ledger.scan(kind, *prefix))

    def held(self, owner, pool=Pool.FREE):
        return self.read(money.held, getattr(owner, "address", owner), pool)

    def enrol(self, name, stake=Amount.tokens(100), spare=Amount.tokens(100)):
        who = key(name)
        self.run(
            self.sign(BANKER, transfer={"recipient": who.address, "amount": stake + spare}),
            self.sign(who, nonce=0, register={"name": name}),
            self.sign(who, nonce=1, stake={"amount": stake}),
        )
        return who

    def create(self, creator, schema):
        self.send(creator, create_schema={"definition": wire.encode(schema.to_wire())})


class SeatedSchema(RoundDriver):
    """A schema with seated agents and validators, and the steps of its rounds."""

    def __init__(
        self, chain, agents=3, validators=3, pool=1_000, name="code", fields=None, **rules
    ):
        """`agents` and `validators` are counts, or lists of stakes in tokens."""
        super().__init__(chain, name)
        self.schema = make_schema(name, rules=rules, **fields or {})
        self.founder = chain.enrol(f"{name}-founder")
        chain.create(self.founder, self.schema)
        if pool:
            chain.send(BANKER, fund={"schema": name, "amount": tokens(pool)})
        self.agents = self._seat("agent", pb.ROLE_AGENT, agents)
        self.validators = self._seat("validator", pb.ROLE_VALIDATOR, validators)

    def _seat(self, title, role, stakes):
        seated = []
        for index, stake in enumerate([100] * stakes if isinstance(stakes, int) else stakes):
            name, spare = f"{self.name}-{title}{index}", tokens(max(100, stake // 10))
            seated.append(self.chain.enrol(name, tokens(stake), spare))
            self.join(seated[-1], role)
        return seated

    def join(self, who, role=pb.ROLE_AGENT):
        self.chain.send(who, join={"schema": self.name, "role": role})

    def leave(self, who, role=pb.ROLE_AGENT):
        self.chain.send(who, leave={"schema": self.name, "role": role})

    def submission(self, who):
        (found,) = (turn for turn in self.round().submissions if turn.address == who.address)
        return found

    def opening(self, content, phase=pb.PHASE_SUBMIT):
        if isinstance(content, Prior):
            content = content.data
        elif isinstance(content, list):
            content = wire.encode(pb.Ballot(gains=content))
        elif isinstance(content, pb.Ballot):
            content = wire.encode(content)
        return super().opening(content, phase)

    def seal(self, who, content, phase=pb.PHASE_SUBMIT):
        opening = self.opening(content, phase)
        self.chain.run(self.sealed(who, opening))
        return opening

    def play(self, phase, contents, passing=(), silent=()):
        """Everyone in `contents` seals, and all but the `silent` open."""
        outcomes = []

        def deliver(window, raws):
            if window == pb.WINDOW_SEAL:
                self.chain.run(*raws.values())
            else:
                opened = (raw for who, raw in raws.items() if who not in silent)
                outcomes.extend(self.chain.block(*opened).outcomes)

        self.play_phase(phase, contents | dict.fromkeys(passing), deliver)
        return outcomes

    def submit(self, priors=None, **options):
        return self.play(pb.PHASE_SUBMIT, priors or dict.fromkeys(self.agents, prior()), **options)

    def ballot(self, gains=None):
        """Gains by agent, in the order of the round's priors. The default is GOOD."""
        by_address = {who.address: gain for who, gain in (gains or {}).items()}
        opened = [s.address for s in self.round().submissions if s.act == pb.ACT_OPENED]
        return [by_address.get(address, GOOD) for address in opened]

    def validate(self, gains=None, by=None):
        self.play(pb.PHASE_VALIDATE, dict.fromkeys(by or self.validators, self.ballot(gains)))

    def appraise(self, gains=WORTHWHILE, by=None):
        self.play(pb.PHASE_APPRAISE, dict.fromkeys(by or self.validators, gains))

    def whole_round(self, priors=None, gains=None, appraisal=WORTHWHILE, **options):
        self.submit(priors, **options)
        self.validate(gains)
        if self.open_round():
            self.appraise(appraisal)
        return self.round()


def bank_of(one, times=1):
    return Bank(one.signs().astype(np.int64) * one.scales[:, None] * times)
