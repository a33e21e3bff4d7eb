"""Replaying a ledger from its genesis, and comparing every hash and every row."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from priorchain import v1 as pb
from priorchain.chain import headers, wire
from priorchain.chain.genesis import Genesis
from priorchain.disk.scratch import scratch_folder
from priorchain.protocol.machine import Machine
from priorchain_ledger import Amount, Fault
from priorchain_ledger.hashing import record_digest
from priorchain_ledger.money import Pool
from priorchain_ledger.records import KINDS, Head, Key, Record, StoredBlock
from priorchain_ledger.store import Snapshot, Store
from priorchain_ledger.supply import Supply, check_supply

_CATCH_UPS = 3  # each replays the blocks that the node made during the one before


@dataclass(frozen=True)
class Audit:
    genesis: Genesis
    head: Head
    transactions: int
    pools: dict[Pool, Amount]


def audit(store: Store, on_blocks: Callable[[int], None] = lambda count: None) -> Audit:
    """Raise `Fault` at the first difference. The node may keep running.

    A snapshot makes the node's write-ahead log grow for as long as it is held. So blocks, which
    never change, are read apart, and one is held only for the last of them and for the rows.
    """
    with store.snapshot() as ledger:
        genesis = _genesis(ledger)
    with (
        scratch_folder() as scratch,
        closing(Store(Path(scratch, "replay.db"))) as replica,
        closing(Machine(replica, genesis)) as machine,
    ):
        replay = _Replay(machine, on_blocks)
        for _ in range(_CATCH_UPS):
            with store.snapshot() as ledger:
                height = ledger.head().height
            replay.up_to(height, store.snapshot)
        with store.snapshot() as original:
            head = original.head()
            replay.up_to(head.height, lambda: nullcontext(original))
            with replica.snapshot() as replayed:
                _compare_rows(original, replayed)
            return Audit(genesis, head, replay.transactions, check_supply(original, genesis.supply))


class _Replay:
    def __init__(self, machine: Machine, on_blocks: Callable[[int], None]) -> None:
        self._machine, self._on_blocks = machine, on_blocks
        self._last_header, self.transactions = b"", 0
        with machine.store.snapshot() as ledger:
            self._supply = Supply(ledger, machine.genesis.supply)

    def up_to(self, last: int, source: Callable[[], AbstractContextManager[Snapshot]]) -> None:
        for height in range(self._machine.head.height + 1, last + 1):
            with source() as ledger:
                block, recorded = _block(ledger, height), ledger.get(Head, height)
            self._apply(block, recorded)
            self.transactions += len(block.transactions)
            self._on_blocks(1)

    def _apply(self, block: pb.Block, recorded: Head | None) -> None:
        machine, genesis = self._machine, self._machine.genesis
        if genesis.engine == "embedded":  # CometBFT keeps its signatures in its own store
            links = {"previous": self._last_header, "state_hash": machine.head.state_hash}
            headers.verify_block(block, genesis.node_keys[0], chain_id=genesis.chain_id, **links)
        result = machine.finalize(block)
        if result.head != recorded:
            raise Fault(f"replaying block {block.height} does not give the recorded state hash")
        with machine.store.snapshot() as before:
            self._supply.add_block(before, result.writes, block.height)
        machine.commit()
        self._last_header = headers.header_hash(block)


def _genesis(ledger: Snapshot) -> Genesis:
    return Genesis.checked(json.loads(_stored(ledger, 0)), "the ledger's genesis")


def _block(ledger: Snapshot, height: int) -> pb.Block:
    return wire.decode(pb.Block, _stored(ledger, height))


def _stored(ledger: Snapshot, height: int) -> bytes:
    stored = ledger.get(StoredBlock, height)
    if stored is None:
        raise Fault(f"the ledger has no block {height}")
    return stored.data


def _compare_rows(original: Snapshot, replayed: Snapshot) -> None:
    """Hashes cover what blocks wrote. Only this finds a row that was edited afterwards."""
    for kind in KINDS:
        for found, expected in zip_longest(_rows(original, kind), _rows(replayed, kind)):
            if found != expected:
                key = (found or expected)[0]
                raise Fault(f"table {kind.kind} differs from the replay at {key}")


def _rows(ledger: Snapshot, kind: type[Record]) -> Iterator[tuple[Key, bytes]]:
    after: Key = ()
    while page := ledger.scan(kind, after=after, limit=2 if kind.is_bulky else 256):
        yield from ((record.key(), record_digest(record)) for record in page)
        after = page[-1].key()
