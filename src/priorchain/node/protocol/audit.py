"""Checking a ledger: by replaying it from its genesis, or against the commitment in its head."""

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
from priorchain.node.protocol import commitment, upgrades
from priorchain.node.protocol.machine import Machine
from priorchain_ledger import Amount, Fault, history
from priorchain_ledger.hashing import record_digest
from priorchain_ledger.money import Pool
from priorchain_ledger.records import KINDS, Head, Key, PriorUse, Record, StoredBlock
from priorchain_ledger.store import Snapshot, Store
from priorchain_ledger.supply import Supply, check_supply

_CATCH_UPS = 3  # each replays the blocks that the node made during the one before


@dataclass(frozen=True)
class Audit:
    genesis: Genesis
    head: Head
    transactions: int  # in the blocks that it has
    pools: dict[Pool, Amount]
    # If not, its state is the one that its head commits to, and nothing says how that came about.
    replayed: bool = True
    earliest_height: int = 0
    # For one that is not replayed: the orderer has signed that commitment.
    is_signed: bool = False


def audit(
    store: Store,
    on_blocks: Callable[[int], None] = lambda count: None,
    *,
    replay: bool = True,
    next_header: pb.Block | None = None,
) -> Audit:
    """Raise `Fault` at the first difference. The node may keep running.

    A ledger that lacks early blocks cannot be replayed, and one on protocol 1 must be. For one
    that is not replayed, `next_header` can vouch for the last state.
    """
    with store.snapshot() as ledger:
        if history.earliest_height(ledger) or (not replay and commitment.is_committed(ledger)):
            return _check(ledger, on_blocks, next_header)
    return _replay(store, on_blocks)


def _check(
    ledger: Snapshot, on_blocks: Callable[[int], None], next_header: pb.Block | None
) -> Audit:
    """Without executing anything: the state, the supply, and the links of the heads and headers."""
    genesis, head, earliest = _genesis(ledger), ledger.head(), history.earliest_height(ledger)
    commitment.verify(ledger, genesis.id)
    heights = range(earliest or 1, head.height + 1)
    count = _follow_links(ledger, genesis, heights, on_blocks)
    if next_header:
        _verify_next(next_header, genesis, head)
    # The last header signs the state before it, which is the same unless its block changed it.
    before = ledger.get(Head, head.height - 1) if heights else None
    is_signed = genesis.engine == "embedded" and bool(
        next_header or (before and before.root == head.root and _is_sound(ledger, before, genesis))
    )
    pools = check_supply(ledger, genesis.supply)
    return Audit(genesis, head, count, pools, False, earliest, is_signed)


def _is_sound(ledger: Snapshot, head: Head, genesis: Genesis) -> bool:
    previous = history.hash_before(ledger, head.height) if head.height else genesis.id
    return commitment.is_chained(head, previous)


def _verify_next(block: pb.Block, genesis: Genesis, head: Head) -> None:
    header = block.header
    claim = (header.chain_id, header.orderer, block.height, header.state_hash)
    expected = (genesis.chain_id, genesis.node_keys[0], head.height + 1, head.state_hash)
    if claim != expected or not headers.is_signed(block):
        raise Fault(f"its state is not the one that header {head.height + 1} signs")


def _follow_links(
    ledger: Snapshot, genesis: Genesis, heights: range, on_blocks: Callable[[int], None]
) -> int:
    """Returns the number of transactions."""
    count, last_header = 0, b""
    for height in heights:
        block, before = _block(ledger, height), history.hash_before(ledger, height)
        head = ledger.get(Head, height)
        if head is None or not commitment.is_chained(head, before):
            raise Fault(f"the head at height {height} does not follow the one before")
        if height == heights[0] > 1:  # its signature is all that vouches for this link
            last_header = block.header.previous
        _verify_header(block, genesis, last_header, before)
        count, last_header = count + _count(block, genesis), headers.header_hash(block)
        on_blocks(1)
    return count


def _verify_header(block: pb.Block, genesis: Genesis, previous: bytes, state_hash: bytes) -> None:
    if genesis.engine == "embedded":  # CometBFT keeps its signatures in its own store
        links = {"previous": previous, "state_hash": state_hash}
        headers.verify_block(block, genesis.node_keys[0], chain_id=genesis.chain_id, **links)


def _count(block: pb.Block, genesis: Genesis) -> int:
    return 0 if upgrades.is_fence(block, genesis) else len(block.transactions)


def _replay(store: Store, on_blocks: Callable[[int], None]) -> Audit:
    """Execute every block again, and compare every hash and every row.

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
            if commitment.is_committed(original):  # so a snapshot of it would be accepted
                commitment.verify(original, genesis.id)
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
            self.transactions += _count(block, self._machine.genesis)
            self._on_blocks(1)

    def _apply(self, block: pb.Block, recorded: Head | None) -> None:
        machine = self._machine
        _verify_header(block, machine.genesis, self._last_header, machine.head.state_hash)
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
        if kind is PriorUse:  # a migration can only estimate these
            continue
        for found, expected in zip_longest(_rows(original, kind), _rows(replayed, kind)):
            if found != expected:
                key = (found or expected)[0]
                raise Fault(f"table {kind.kind} differs from the replay at {key}")


def _rows(ledger: Snapshot, kind: type[Record]) -> Iterator[tuple[Key, bytes]]:
    return ((record.key(), record_digest(record)) for record in ledger.each(kind))
