"""A ledger that is filled in this process, and can then be served by a real node."""

import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from priorchain import Amount, Client
from priorchain import v1 as pb
from priorchain.chain import headers, transactions, wire
from priorchain.chain.genesis import Genesis
from priorchain.chain.keys import Key
from priorchain.chain.signals import NEWEST_VERSION
from priorchain.node.devnet import Devnet, creation
from priorchain.node.protocol.blocks import SKIPPED, BlockResult, Outcome
from priorchain.node.protocol.schemas import progress_of
from priorchain.node.protocol.terms import terms_of
from priorchain.priors import Prior, Rules, Schema
from priorchain.simulation.chain import LocalChain
from priorchain.simulation.rounds import RoundDriver
from priorchain_ledger.records import OpenRound

SCHEMA = "load"
RANDOM = np.random.default_rng(0)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in chain([headings, ["---"] * len(headings)], rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)


def schema_of_shape(elements: int, candidates: int, **rules: Any) -> Schema:
    return Schema(
        name=SCHEMA,
        model_id="none",
        model_fingerprint=bytes(32),
        tokenizer_fingerprint=bytes(32),
        candidates=tuple(range(candidates)),
        candidate_text=tuple(map(str, range(candidates))),
        elements=elements,
        basis_kind="none",
        basis_parts=(),
        rules=Rules(interval_ms=0, **rules),
    )


def similar_priors(count: int, shape: tuple[int, int], density: float = 0.05) -> list[Prior]:
    """Each has four fifths of its signs in common with the others, so that most signs win."""

    def signs(share: float) -> np.ndarray:
        drawn = RANDOM.random(shape)
        return (drawn < share / 2).astype(np.int8) - (drawn > 1 - share / 2)

    common = signs(0.8 * density)
    return [
        Prior.from_signs(
            np.where(common, common, signs(0.2 * density)), RANDOM.integers(1, 9_000, shape[0])
        )
        for _ in range(count)
    ]


class FilledLedger(LocalChain):
    def __init__(self, home: Path, version: int = NEWEST_VERSION) -> None:
        self.devnet = Devnet(home)
        creation.create(self.devnet.folder, 1, "embedded")
        (self.node,), self.faucet = self.devnet.nodes, self.devnet.faucet()
        self.keys: list[Key] = []
        self.block_seconds: list[float] = []
        self.block_cpu_seconds: list[float] = []
        self._nonces: dict[str, int] = {}
        genesis, orderer = Genesis.load(self.node.genesis_file), Key.load(self.node.key_file)
        genesis = genesis.model_copy(update={"protocol_version": version})
        genesis.save(self.node.genesis_file, overwrite=True)
        super().__init__(self.node.ledger_file, genesis, orderer)

    def sign(self, key: Key, **action: Any) -> bytes:
        """It counts nonces itself, so that a key can sign several for one block."""
        nonce = self._nonces[key.address] = self._nonces.get(key.address, -1) + 1
        body = transactions.build_body(key, pb.Action(**action), transactions.new_salt())
        return transactions.sign(key, self.genesis.chain_id, nonce, body)

    def commit(self, raws: Iterable[bytes], refusal: str = "") -> None:
        """In full blocks, timing each from its bytes to the disk. Every signature is verified."""
        limits, waiting = self.genesis.parameters, list(raws)
        while True:
            sizes = accumulate(map(len, waiting[: limits.max_block_transactions]))
            batch = waiting[: sum(size <= limits.max_block_bytes for size in sizes)]
            outcomes = [o for o in self._commit_block(batch) if o is not SKIPPED]
            for outcome in outcomes:
                if outcome.reason != refusal:
                    raise RuntimeError(f"expected {refusal or 'success'}, and got {outcome}")
            if not (waiting := waiting[len(outcomes) :]):
                return

    def close_rounds(self, names: Sequence[str]) -> None:
        """Let the deadlines pass."""
        while self.read(lambda ledger: any(ledger.get(OpenRound, name) for name in names)):
            self._commit_block([], after_ms=self.genesis.parameters.max_block_gap_ms)

    def _commit_block(self, raws: list[bytes], after_ms: int = 1) -> list[Outcome]:
        block = self.next_block(*raws, after_ms=after_ms)
        start, cpu_start = time.perf_counter(), time.process_time()
        self.machine.finalize(block)
        result = self.machine.commit()
        self.block_seconds.append(time.perf_counter() - start)
        self.block_cpu_seconds.append(time.process_time() - cpu_start)
        self._last_header = headers.header_hash(block)
        return result.outcomes

    def block(self, *raws: bytes, **options: Any) -> BlockResult:
        """A window may need a block of its own, which counts too."""
        start = time.process_time()
        result = super().block(*raws, **options)
        self.block_cpu_seconds.append(time.process_time() - start)
        return result

    def fund(self, count: int) -> list[Key]:
        keys, grant = [Key.from_seed(os.urandom(32)) for _ in range(count)], Amount.tokens(1_000)
        self.commit(
            self.sign(self.faucet, transfer={"recipient": key.address, "amount": grant})
            for key in keys
        )
        self.keys += keys
        return keys

    def transfers(self, count: int) -> list[bytes]:
        """Between accounts drawn at random, with no sender twice."""
        senders = RANDOM.choice(len(self.keys), count, replace=False)
        recipients = RANDOM.choice(len(self.keys), count)
        return [
            self.sign(self.keys[a], transfer={"recipient": self.keys[b].address, "amount": 1})
            for a, b in zip(senders, recipients, strict=True)
        ]

    def seat(self, agents: int, validators: int, shape: tuple[int, int]) -> None:
        self.enrol(agents, validators, stakes=(Amount.tokens(100), Amount.tokens(500)))
        self.add_schema(schema_of_shape(*shape))

    def enrol(self, agents: int, validators: int, stakes: tuple[int, int]) -> None:
        people = self.fund(agents + validators)
        self.agents, self.validators = people[:agents], people[agents:]
        self.commit(self.sign(key, register={"name": f"n{key.address[3:42]}"}) for key in people)
        self.commit(self.sign(k, stake={"amount": int(RANDOM.integers(*stakes))}) for k in people)

    def add_schema(self, schema: Schema) -> None:
        """The first agents and validators take all its seats."""
        definition = wire.encode(schema.to_wire())
        raws = [self.sign(self.agents[0], create_schema={"definition": definition})]
        raws.append(self.sign(self.faucet, fund={"schema": schema.name, "amount": 10**12}))
        for role, keys in [(pb.ROLE_AGENT, self.agents), (pb.ROLE_VALIDATOR, self.validators)]:
            seat = {"schema": schema.name, "role": role}
            raws += [self.sign(key, join=seat) for key in keys[: schema.rules.seats(role)]]
        self.commit(raws)

    def play(
        self,
        name: str = SCHEMA,
        priors: Sequence[Prior] = (),
        gains: tuple[int, int] = (5_000, 30_000),
        send: Callable[[str, list[bytes]], None] | None = None,
    ) -> dict[str, list[float]]:
        """One accepted round. Returns the times of each window's blocks.

        `send` is given each window's name and turns, and must commit them.
        """

        def ballots(length: int) -> list[bytes]:
            rows = RANDOM.integers(*gains, (len(validators), length))
            return [wire.encode(pb.Ballot(gains=row)) for row in rows.tolist()]

        def deliver(window: int, raws: dict[Key, bytes]) -> None:
            names = wire.label(pb.Phase.DESCRIPTOR, phase), wire.label(pb.Window.DESCRIPTOR, window)
            self.block_seconds = times[title := ", ".join(names)] = []
            send(title, list(raws.values())) if send else self.commit(raws.values())

        terms, times = self.read(terms_of, name), {}
        number = self.read(progress_of, name).closed_rounds + 1
        agents = self.agents[: terms.rules.agent_seats]
        validators = self.validators[: terms.rules.validator_seats]
        priors = priors or similar_priors(len(agents), terms.shape)
        for phase, keys, contents in [
            (pb.PHASE_SUBMIT, agents, [prior.data for prior in priors]),
            (pb.PHASE_VALIDATE, validators, ballots(len(priors))),
            (pb.PHASE_APPRAISE, validators, ballots(7)),
        ]:
            turns = dict(zip(keys, contents, strict=True))
            RoundDriver(self, name).play_phase(phase, turns, deliver)
        if self.read(progress_of, name).last_accepted != number:
            raise RuntimeError(f"round {number} was not accepted")
        return times

    @contextmanager
    def served(self) -> Iterator[Client]:
        self.close()
        self.devnet.up()
        try:
            with self.node.client() as client:
                yield client
        finally:
            self.devnet.down()


@contextmanager
def new_ledger(version: int = NEWEST_VERSION) -> Iterator[FilledLedger]:
    with tempfile.TemporaryDirectory() as home:
        filled = FilledLedger(Path(home), version)
        try:
            yield filled
        finally:
            filled.close()


def batches(raws: Iterable[bytes]) -> Iterator[list[bytes]]:
    rest = iter(raws)
    while batch := list(islice(rest, transactions.MAX_BATCH)):
        yield batch
