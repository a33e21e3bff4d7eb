"""What the commitment costs, how long joining takes, and how disks grow. Times are CPU times."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from bench.load.filled import RANDOM, FilledLedger, print_table, schema_of_shape
from priorchain import Amount
from priorchain import v1 as pb
from priorchain.chain import transactions
from priorchain.chain.keys import Key
from priorchain.chain.signals import NEWEST_VERSION
from priorchain.node.protocol import Machine, blocks, commitment, pruning, snapshots, versions
from priorchain.priors import Prior
from priorchain_ledger.ledger import Ledger
from priorchain_ledger.records import Holding, Nonce, Receipt, StoredBlock
from priorchain_ledger.store import Store

ACCOUNTS, BLOCK, TURNS = 4_000, 200, 51
JOINS = 11
SHAPE, AGENTS, VALIDATORS = (648, 1_024), 10, 4  # the size of an adapter for distilgpt2
WARM_UP, ROUNDS, KEEP = 20, 200, 100
IDLE_BLOCKS = 5_000
LIFETIME_MS = 60_000


class Chain(FilledLedger):
    def __init__(self, home: Path, version: int, lifetime_ms: int) -> None:
        self._lifetime_ms = lifetime_ms
        super().__init__(home, version)

    def sign(self, key: Key, **action: Any) -> bytes:
        nonce = self._nonces[key.address] = self._nonces.get(key.address, -1) + 1
        expires = self._lifetime_ms and self.machine.head.running_time + self._lifetime_ms
        salt = transactions.new_salt()
        body = transactions.build_body(key, pb.Action(**action), salt, expires=expires)
        return transactions.sign(key, self.genesis.chain_id, nonce, body)

    def idle(self, count: int) -> None:
        for _ in range(count):
            self.block(after_ms=5_000)


class Follower:
    """Executes a chain's blocks, and prunes after each."""

    def __init__(self, path: Path, chain: Chain) -> None:
        self._chain, self.store = chain, Store(path)
        self._machine = Machine(self.store, chain.genesis)

    def catch_up(self) -> None:
        for height in range(self._machine.head.height + 1, self._chain.machine.head.height + 1):
            with self._chain.store.snapshot() as ledger:
                (stored,) = ledger.scan(StoredBlock, height)
            self._machine.finalize(pb.Block.FromString(stored.data))
            self._machine.commit()
            pruning.prune(self.store, height - KEEP)
        if self._machine.head != self._chain.machine.head:
            raise RuntimeError("the pruned node disagrees with the archive")

    def close(self) -> None:
        self._machine.close()
        self.store.close()


@contextmanager
def new_chain(version: int = NEWEST_VERSION, lifetime_ms: int = LIFETIME_MS) -> Iterator[Chain]:
    with (
        tempfile.TemporaryDirectory() as home,
        closing(Chain(Path(home), version, lifetime_ms)) as c,
    ):
        yield c


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def file_bytes(store: Store) -> int:
    """Free pages included, as the file has them once its write-ahead log is folded in."""
    with store.snapshot() as ledger:
        return int(
            ledger.select("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[
                0
            ][0]
        )


def transfer_seconds(chains: list[Chain]) -> np.ndarray:
    """[measures, chains]. Turns are short, since a busy machine's speed soon changes."""
    pairs = [(chain.machine, chain.next_block(*chain.transfers(BLOCK))) for chain in chains]
    unchecked = [cpu_seconds(partial(machine.finalize, block)) for machine, block in pairs]
    for machine, block in pairs:
        for raw in block.transactions:
            machine.check(transactions.verify(raw, machine.genesis.chain_id))
    checked = [cpu_seconds(partial(machine.finalize, block)) for machine, block in pairs]
    commits = np.array([cpu_seconds(partial(commit, machine)) for machine, _ in pairs])
    return np.array([unchecked + commits, checked + commits, checked]) / BLOCK


def commit(machine: Machine) -> None:
    if any(outcome.reason for outcome in machine.commit().outcomes):
        raise RuntimeError("a transfer failed")


def add_commitment(machine: Machine) -> None:
    """Without protocol 2's other rules, such as its budget of work."""
    committing = {1: replace(versions.FIRST, commit=commitment.commit)}
    machine.finalize = patch.dict(versions.VERSIONS, committing)(machine.finalize)


def first_commitment(chain: Chain) -> str:
    """What an upgrade's first block adds, on a ledger of protocol 1."""
    with chain.store.snapshot() as ledger:
        state = blocks.next_state(Ledger(ledger), chain.genesis, chain.machine.head)
        seconds = cpu_seconds(partial(commitment.commit, state))
        rows = sum(len(ledger.scan(kind)) for kind in (Holding, Nonce, Receipt))
    return f"The first commitment takes {seconds:.2f} s for {rows:,} rows."


def transfers() -> None:
    kinds = {
        "Protocol 1": (1, 0),
        "Protocol 1, with the commitment added": (1, 0),
        "The newest protocol": (NEWEST_VERSION, LIFETIME_MS),
        "The newest, from clients that set no expiry": (NEWEST_VERSION, 0),
    }
    with ExitStack() as stack:
        chains = [stack.enter_context(new_chain(*kind)) for kind in kinds.values()]
        add_commitment(chains[1].machine)
        for chain in chains:
            chain.fund(ACCOUNTS)
        turns = np.array([transfer_seconds(chains) for _ in range(TURNS)])
        if not chains[1].read(commitment.is_committed):
            raise RuntimeError("the commitment was not added")
        upgrade = first_commitment(chains[0])
    times, ratios = np.median(turns, axis=0).T, np.median(turns / turns[..., :1], axis=0).T
    rows = [
        [name, *(f"{1e6 * each:.0f} µs, {ratio:.2f}" for each, ratio in zip(*cells, strict=True))]
        for name, *cells in zip(kinds, times, ratios, strict=True)
    ]
    headings = ["Verify, execute and commit", "If its mempool has verified", "Execute only"]
    print_table(["A transfer", *headings], rows)
    print(f"\n{upgrade}")


def play(chain: Chain, follower: Follower, rounds: int) -> None:
    """Dense priors, as adapters send, and half a minute between rounds."""
    for _ in range(rounds):
        signs = np.frombuffer(os.urandom(AGENTS * SHAPE[0] * SHAPE[1] // 8), np.uint8)
        scales = RANDOM.integers(1, 9_000, SHAPE[0])
        bitmaps = [np.stack([plus, ~plus]) for plus in signs.reshape(AGENTS, -1)]
        chain.play(priors=[Prior.from_bitmaps(pair, scales, SHAPE[1]) for pair in bitmaps])
        chain.idle(6)
        follower.catch_up()


def joining(chain: Chain, file: Path) -> Callable[[], float]:
    """Write a snapshot now. What it returns times a restore, up to a machine that is ready."""
    head = chain.machine.head
    file.write_bytes(chain.read(lambda ledger: b"".join(snapshots.write(ledger))))

    def join(path: Path) -> None:
        trusted = {"height": head.height, "state_hash": head.state_hash}
        genesis = snapshots.restore(path, snapshots.read(file), **trusted)
        with closing(Store(path)) as store:
            Machine(store, genesis).close()

    def timed() -> float:
        with tempfile.TemporaryDirectory() as folder:
            return cpu_seconds(partial(join, Path(folder, "ledger.db")))

    return timed


def history() -> None:
    with (
        new_chain() as chain,
        closing(Follower(chain.path.with_name("pruned.db"), chain)) as follower,
    ):
        stores, files = (chain.store, follower.store), [chain.path.with_name(n) for n in "ab"]
        chain.enrol(AGENTS, VALIDATORS, stakes=(Amount.tokens(100), Amount.tokens(200)))
        chain.add_schema(schema_of_shape(*SHAPE))
        play(chain, follower, WARM_UP)
        sizes, young = [list(map(file_bytes, stores))], joining(chain, files[0])
        play(chain, follower, 9 * WARM_UP)
        old = joining(chain, files[1])
        play(chain, follower, ROUNDS - 9 * WARM_UP)
        sizes.append(list(map(file_bytes, stores)))
        turns = [(young(), old()) for _ in range(JOINS)]
        megabytes = [file.stat().st_size / 1e6 for file in files]

    a, b = map(statistics.median, zip(*turns, strict=True))
    print_table(
        ["Joining after", f"{WARM_UP} rounds", f"{10 * WARM_UP} rounds", "Ratio"],
        [
            [
                "Seconds",
                f"{a:.2f}",
                f"{b:.2f}",
                f"{statistics.median(y / x for x, y in turns):.2f}",
            ],
            [
                "Snapshot, MB",
                *(f"{m:.1f}" for m in megabytes),
                f"{megabytes[1] / megabytes[0]:.2f}",
            ],
        ],
    )
    print()
    growth(f"after {WARM_UP} rounds", f"{ROUNDS} more", *sizes)


def idle() -> None:
    """On a new ledger, which has no free pages to hide growth in."""
    with (
        new_chain() as chain,
        closing(Follower(chain.path.with_name("pruned.db"), chain)) as follower,
    ):
        sizes = []
        for count in (5 * KEEP, IDLE_BLOCKS):
            chain.idle(count)
            follower.catch_up()
            sizes.append([file_bytes(chain.store), file_bytes(follower.store)])
    growth(f"after {5 * KEEP} idle blocks", f"{IDLE_BLOCKS:,} more", *sizes)


def growth(start: str, span: str, before: list[int], after: list[int]) -> None:
    grown = [b - a for a, b in zip(before, after, strict=True)]
    rows = [
        [name, f"{size / 1e6:.2f}", f"{more / 1e6:.2f}", f"{more / grown[0]:.1%}"]
        for name, size, more in zip(["Archive", "Pruned"], before, grown, strict=True)
    ]
    print_table(["Ledger", f"MB {start}", f"Growth over {span}, MB", "Of the archive's"], rows)


def main() -> None:
    for part in (history, idle):
        part()
        print()
