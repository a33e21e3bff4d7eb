"""Replaying a ledger from its genesis, and comparing every hash and every row."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from priorchain import v1 as pb
from priorchain.chain import headers, wire
from priorchain.chain.genesis import Genesis
from priorchain.protocol.machine import Machine
from priorchain_ledger import Amount, Fault
from priorchain_ledger.hashing import record_digest
from priorchain_ledger.money import Pool
from priorchain_ledger.records import KINDS, Head, Key, Record, StoredBlock
from priorchain_ledger.store import Snapshot, Store
from priorchain_ledger.supply import check_supply


@dataclass(frozen=True)
class Audit:
    genesis: Genesis
    head: Head
    transactions: int
    pools: dict[Pool, Amount]


def audit(store: Store, on_blocks: Callable[[int], None] = lambda count: None) -> Audit:
    """Raise `Fault` at the first difference. It reads a snapshot, so the node may keep running."""
    with (
        store.snapshot() as original,
        tempfile.TemporaryDirectory() as scratch,
        closing(Store(Path(scratch, "replay.db"))) as replica,
        closing(Machine(replica, _genesis(original))) as machine,
    ):
        head, previous, transactions = original.head(), b"", 0
        for height in range(1, head.height + 1):
            block = _block(original, height)
            previous = _replay(machine, block, previous, original.get(Head, height))
            transactions += len(block.transactions)
            on_blocks(1)
        with replica.snapshot() as replayed:
            _compare_rows(original, replayed)
        return Audit(
            machine.genesis, head, transactions, check_supply(original, machine.genesis.supply)
        )


def _genesis(ledger: Snapshot) -> Genesis:
    return Genesis.checked(json.loads(_stored(ledger, 0)), "the ledger's genesis")


def _block(ledger: Snapshot, height: int) -> pb.Block:
    return wire.decode(pb.Block, _stored(ledger, height))


def _stored(ledger: Snapshot, height: int) -> bytes:
    stored = ledger.get(StoredBlock, height)
    if stored is None:
        raise Fault(f"the ledger has no block {height}")
    return stored.data


def _replay(machine: Machine, block: pb.Block, previous: bytes, recorded: Head | None) -> bytes:
    genesis, before = machine.genesis, machine.head.state_hash
    if genesis.engine == "embedded":  # CometBFT keeps its signatures in its own store
        links = {"previous": previous, "state_hash": before}
        headers.verify_block(block, genesis.node_keys[0], chain_id=genesis.chain_id, **links)
    if machine.finalize(block).head != recorded:
        raise Fault(f"replaying block {block.height} does not give the recorded state hash")
    machine.commit()
    with machine.store.snapshot() as ledger:
        check_supply(ledger, genesis.supply)
    return headers.header_hash(block)


def _compare_rows(original: Snapshot, replayed: Snapshot) -> None:
    """Hashes cover what blocks wrote. Only this finds a row that was edited afterwards."""
    for kind in KINDS:
        for found, expected in zip_longest(_rows(original, kind), _rows(replayed, kind)):
            if found != expected:
                key = (found or expected)[0]
                raise Fault(f"table {kind.kind} differs from the replay at {key}")


def _rows(ledger: Snapshot, kind: type[Record]) -> Iterator[tuple[Key, bytes]]:
    after: Key = ()
    while page := ledger.scan(kind, after=after, limit=32):
        yield from ((record.key(), record_digest(record)) for record in page)
        after = page[-1].key()
