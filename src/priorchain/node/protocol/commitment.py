"""The commitment to the whole state: one more leaf of the Merkle tree, from protocol 2 on.

The leaf holds the genesis id and a lattice hash of every row of the state. A kind of record is
state unless it is listed here, so that a new kind cannot be forgotten.
"""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import chain

from priorchain import v1 as pb
from priorchain.node.protocol import banks, lattice
from priorchain.node.protocol.state import State
from priorchain_ledger import Fault, hashing, history, merkle
from priorchain_ledger.encoding import encode_each
from priorchain_ledger.hashing import digest, sha256
from priorchain_ledger.ledger import Committed, Ledger, Reader
from priorchain_ledger.records import (
    KINDS,
    Branch,
    Commitment,
    Earliest,
    Event,
    Head,
    Leaf,
    OpenRound,
    PastBank,
    Payout,
    PriorUse,
    Progress,
    Receipt,
    ReceiptBatch,
    Record,
    StoredBlock,
    StoredPrior,
    Tree,
    Turn,
)
from priorchain_ledger.store import Snapshot

# These hold the commitment, so they cannot be in it. The Merkle root covers them.
_TREE = (Tree, Branch, Commitment)
# No block reads these, apart from the last head, which the state hash covers.
_HISTORY = (Event, Payout, PastBank, Head, StoredBlock, Earliest, PriorUse)
# A block reads only the priors that the state names by their hash.
_STATE = sorted(set(KINDS) - {*_TREE, *_HISTORY, StoredPrior}, key=lambda kind: kind.kind)

_LABEL = "state"
_MAX_EXPIRED = 64  # batches that a block removes; it adds at most one
_LASTING = "WHERE expires = 0 ORDER BY transaction_id"
_BATCHED = "WHERE expires > 0 AND height = ? ORDER BY transaction_id"


def commit(state: State) -> bytes:
    """Bring the leaf up to date with a block's writes, and return their digest."""
    ledger = state.ledger
    _batch_receipts(ledger, state.height, state.now)
    stored = ledger.get(Commitment, _LABEL)
    if stored is None:
        merkle.update(ledger, _LABEL, b"")  # the leaf's position is state too
    total = stored.total if stored else _total(ledger.committed)
    for kind in _STATE:
        if ledger.writes.get(kind):
            total = _with_writes(total, ledger, kind)
    if stored is None or total != stored.total:
        genesis_id = stored.genesis_id if stored else state.genesis.id  # which is slow to hash
        ledger.put(Commitment(_LABEL, genesis_id, total))
        merkle.update(ledger, _LABEL, _leaf_value(genesis_id, total))
    # The state's writes show in the tree's, so they need not be hashed again.
    return hashing.writes_digest({k: w for k, w in ledger.writes.items() if k not in _STATE})


def is_committed(ledger: Reader) -> bool:
    return ledger.get(Commitment, _LABEL) is not None


def verify(ledger: Snapshot, genesis_id: bytes) -> None:
    """Raise `Fault` unless all that a block could read is what the head's state hash stands for."""
    head, total = ledger.head(), _total(ledger)
    previous = history.hash_before(ledger, head.height) if head.height else genesis_id
    if not is_chained(head, previous):
        raise Fault(f"the head at height {head.height} does not give its own state hash")
    merkle.verify(ledger, head.root)
    leaf = ledger.get(Leaf, _LABEL)
    if not (leaf and merkle.holds(ledger, leaf, _leaf_value(genesis_id, total))):
        raise Fault(f"its state is not the one that height {head.height} commits to")
    if ledger.scan(Commitment, limit=2) != [Commitment(_LABEL, genesis_id, total)]:
        raise Fault("its stored commitment is not that of its state")
    for batch in ledger.each(ReceiptBatch):
        if _receipts_digest(_receipts_of(ledger, batch)) != batch.digest:
            raise Fault(f"its receipts of height {batch.height} are not those of that block")
    for prior_id in _named_priors(ledger):
        found = ledger.get(StoredPrior, prior_id)
        if found is None or sha256(found.data) != prior_id:
            raise Fault(f"its prior {prior_id.hex()} is missing or altered")


def is_chained(head: Head, previous: bytes) -> bool:
    parts = (head.time, head.running_time, head.writes_digest, head.root)
    return hashing.state_hash(previous, *parts) == head.state_hash


def may_cover(kind: type[Record]) -> bool:
    return kind not in _HISTORY


def covered(ledger: Snapshot) -> Iterator[tuple[type[Record], Iterable[Record]]]:
    """Every row that `verify` vouches for, in an order that depends only on the state."""
    for kind in [*_TREE, *_STATE]:
        yield kind, _rows(ledger, kind)
    batches = ledger.each(ReceiptBatch)
    yield Receipt, chain.from_iterable(_receipts_of(ledger, batch) for batch in batches)
    for prior_id in _named_priors(ledger):
        yield StoredPrior, ledger.scan(StoredPrior, prior_id)


def _leaf_value(genesis_id: bytes, total: bytes) -> bytes:
    return digest("commitment/1", genesis_id, total)


def _total(ledger: Committed) -> bytes:
    encodings = (encode_each(kind, _rows(ledger, kind)) for kind in _STATE)
    return lattice.updated(lattice.EMPTY, added=chain.from_iterable(encodings))


def _rows(ledger: Committed, kind: type[Record]) -> Iterator[Record]:
    return ledger.each(kind, _LASTING if kind is Receipt else "")


def _with_writes(total: bytes, ledger: Ledger, kind: type[Record]) -> bytes:
    written = ledger.writes[kind]
    if kind is Receipt:
        written = {key: receipt for key, receipt in written.items() if not receipt.expires}
    return lattice.updated(
        total,
        added=encode_each(kind, filter(None, written.values())),
        removed=encode_each(kind, ledger.replaced(kind, written)),
    )


def _batch_receipts(ledger: Ledger, height: int, now: int) -> None:
    """Receipts that expire enter the state as one row for each block, and leave it together.

    The receipts themselves stay, as history.
    """
    written = ledger.writes[Receipt]
    if receipts := [written[key] for key in sorted(written) if written[key].expires]:
        last = max(receipt.expires for receipt in receipts)
        ledger.put(ReceiptBatch(height, last, _receipts_digest(receipts)))
    for _ in range(_MAX_EXPIRED):
        oldest = ledger.scan(ReceiptBatch, limit=1)
        if not oldest or oldest[0].expires >= now:
            return
        ledger.delete(ReceiptBatch, oldest[0].height)


def _receipts_digest(receipts: Iterable[Receipt]) -> bytes:
    running = hashlib.sha256()
    for data in encode_each(Receipt, receipts):
        running.update(data)
    return running.digest()


def _receipts_of(ledger: Snapshot, batch: ReceiptBatch) -> Iterator[Receipt]:
    return ledger.each(Receipt, _BATCHED, batch.height)


def _named_priors(ledger: Snapshot) -> Iterator[bytes]:
    """Those of each open round, and each schema's last aggregate, which agents size theirs by."""
    for progress in ledger.each(Progress):
        turns = ledger.scan(Turn, progress.schema, pb.PHASE_SUBMIT)
        holders = (
            ledger.get(OpenRound, progress.schema),
            banks.last_aggregate(ledger, progress.schema),
        )
        ids = {turn.content for turn in turns} | {h.aggregate_id for h in holders if h}
        yield from sorted(ids - {b""})
