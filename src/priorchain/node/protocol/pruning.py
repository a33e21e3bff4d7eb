"""Deleting old history, a bounded amount at a time. No block's result depends on it."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, islice

from priorchain import v1 as pb
from priorchain.node.protocol import banks, commitment
from priorchain_ledger import history
from priorchain_ledger.ledger import Ledger
from priorchain_ledger.records import (
    ClosedRound,
    Earliest,
    Event,
    Freeze,
    Head,
    OpenRound,
    PastBank,
    Payout,
    PriorUse,
    Receipt,
    ReceiptBatch,
    Record,
    StoredBlock,
    StoredPrior,
)
from priorchain_ledger.store import Snapshot, Store

# The most that one step deletes.
_BLOCKS, _BLOCK_BYTES = 256, 8 * 2**20
_ROWS, _EVENTS, _PRIORS, _BANKS = 1_000, 256, 32, 2

_OLDEST = "WHERE height < ? ORDER BY height LIMIT ?"
_OLDEST_EXPIRING = "WHERE expires > 0 AND height < ? ORDER BY height LIMIT ?"
_BLOCK_SIZES = "SELECT length(data) FROM block WHERE height >= ? ORDER BY height LIMIT ?"
_OLDEST_BANKS = "SELECT round FROM past_bank WHERE schema = ? ORDER BY round LIMIT ?"
_SCHEMAS_OF = "SELECT DISTINCT schema FROM bank_step WHERE aggregate_id = ?"


def prune(store: Store, below: int) -> bool:
    """Delete some of the history of the heights under `below`. Returns whether to call it again.

    Call it between blocks, on the thread that commits them: a block may bring an old prior back.
    """
    with store.snapshot() as ledger:
        if not commitment.is_committed(ledger):
            return False  # a new node still needs every block
        draft, below = Ledger(ledger), min(below, ledger.head().height - 2)
        _prune_blocks(ledger, draft, below)
        earliest = history.earliest_height(draft)
        is_full = [
            step(ledger, draft, earliest)
            for step in (_prune_payouts, _prune_receipts, _prune_events, _prune_priors)
        ]
    if any(draft.writes.values()):
        store.commit(draft.writes)
    return any(is_full) or max(earliest, 1) < below


def _prune_blocks(ledger: Snapshot, draft: Ledger, below: int) -> None:
    """The head and block just before the earliest stay, since the next header links to them."""
    old = max(history.earliest_height(ledger), 1)
    if below <= old:
        return
    sizes = accumulate(size for (size,) in ledger.select(_BLOCK_SIZES, old, _BLOCKS))
    new = min(below, old + 1 + sum(size < _BLOCK_BYTES for size in sizes))
    for height in range(max(old - 1, 1), new - 1):
        draft.delete(StoredBlock, height)
        draft.delete(Head, height)
    draft.put(Earliest(history.NAME, new, history.hash_before(ledger, new - 1)))


def _prune_payouts(ledger: Snapshot, draft: Ledger, below: int) -> bool:
    return _delete(draft, ledger.each(Payout, _OLDEST, below, _ROWS)) == _ROWS


def _prune_receipts(ledger: Snapshot, draft: Ledger, below: int) -> bool:
    """A receipt keeps its transaction from running twice, so it stays until that has expired."""
    below = min([below, *(batch.height for batch in ledger.scan(ReceiptBatch, limit=1))])
    return _delete(draft, ledger.each(Receipt, _OLDEST_EXPIRING, below, _ROWS)) == _ROWS


def _prune_events(ledger: Snapshot, draft: Ledger, below: int) -> bool:
    """Old banks go first, since it is the events that show which schemas may have any."""
    events = list(ledger.each(Event, _OLDEST, below, _EVENTS))
    schemas = dict.fromkeys(event.schema for event in events)
    found = ((name, round) for name in schemas for round in _spare_banks(ledger, name, below))
    spare = list(islice(found, _BANKS))
    for key in spare:
        draft.delete(PastBank, *key)
    return len(spare) == _BANKS or _delete(draft, events) == _EVENTS


def _spare_banks(ledger: Snapshot, schema: str, below: int) -> Iterator[int]:
    for (number,) in ledger.select(_OLDEST_BANKS, schema, _BANKS):
        closed = ledger.get(ClosedRound, schema, number)  # a carried-over bank has no round
        if closed is None or pb.Round.FromString(closed.data).closed_height < below:
            yield number


def _prune_priors(ledger: Snapshot, draft: Ledger, below: int) -> bool:
    below -= 1  # the block before the earliest is kept, and its priors are part of it
    for oldest in ledger.scan(Freeze, limit=1):
        (round,) = ledger.scan(OpenRound, oldest.schema)
        below = min(below, round.opened_height)
    uses = list(ledger.each(PriorUse, _OLDEST, below, _PRIORS))
    for use in uses:
        if _is_a_last_aggregate(ledger, use.id):
            draft.put(PriorUse(use.id, ledger.head().height))  # to be looked at again later
        else:
            draft.delete(PriorUse, use.id)
            draft.delete(StoredPrior, use.id)
    return len(uses) == _PRIORS


def _is_a_last_aggregate(ledger: Snapshot, prior_id: bytes) -> bool:
    steps = (banks.last_aggregate(ledger, name) for (name,) in ledger.select(_SCHEMAS_OF, prior_id))
    return any(step and step.aggregate_id == prior_id for step in steps)


def _delete(draft: Ledger, records: Iterable[Record]) -> int:
    found = list(records)
    for record in found:
        draft.delete(type(record), *record.key())
    return len(found)
