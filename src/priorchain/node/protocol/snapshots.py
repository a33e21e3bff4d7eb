"""The state at one height as a stream of bytes, and a new ledger made from one.

    "PCS" 0x01 | records, each after its length as a big-endian uint32 | a length of 0

The first three records are the head, the hash that it was chained to, and the genesis. Then comes
everything that the commitment covers. Every node writes the same bytes for a height.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path

from priorchain.chain.genesis import Genesis
from priorchain.disk.files import sync
from priorchain.disk.scratch import scratch_folder
from priorchain.node.protocol import commitment
from priorchain_ledger import Fault, Reason, Rejected, encoding, history
from priorchain_ledger.hashing import digest
from priorchain_ledger.ledger import Writes
from priorchain_ledger.records import Earliest, Head, PriorUse, Record, StoredBlock, StoredPrior
from priorchain_ledger.store import Snapshot, Store

FORMAT = 1
CHUNK_BYTES = 2 * 2**20
MAX_BYTES = 16 * 2**30
MAX_RECORD_BYTES = 32 * 2**20  # twice the largest bank

_MAGIC = b"PCS"
_BATCH_BYTES = 2**20  # in one commit; as records, small rows take twenty times their bytes


def write(ledger: Snapshot) -> Iterator[bytes]:
    """The state as of the ledger's head, in chunks."""
    if not commitment.is_committed(ledger):
        raise Rejected(Reason.NOT_FOUND, "there are no snapshots until the chain is on protocol 2")
    if not ledger.head().height:
        raise Rejected(Reason.NOT_FOUND, "there are no snapshots before the first block")
    return _chunks(_pieces(ledger))


def read(file: Path) -> Iterator[bytes]:
    with file.open("rb") as stream:
        yield from iter(partial(stream.read, CHUNK_BYTES), b"")


def describe(first_chunk: bytes) -> Head:
    """The head that a snapshot claims. Nothing is checked."""
    head = _decoded(next(_frames([first_chunk], MAX_BYTES), b""))
    if not isinstance(head, Head):
        raise _bad("it does not start with a head")
    return head


def restore(
    path: Path,
    chunks: Iterable[bytes],
    *,
    height: int,
    state_hash: bytes,
    block: bytes = b"",
    max_bytes: int = MAX_BYTES,
) -> Genesis:
    """Make a new ledger, whole or not at all. `state_hash` is from a trusted header `height` + 1.

    `block` is stored as the block at `height`, for an engine that needs its header.
    """
    if path.exists():
        raise Rejected(Reason.ALREADY_EXISTS, f"{path} already exists")
    received = hashlib.sha256()

    def hashed() -> Iterator[bytes]:
        for chunk in chunks:
            received.update(chunk)
            yield chunk

    frames = _frames(hashed(), max_bytes)
    opening = list(islice(frames, 3))
    genesis = _checked_opening(list(map(_decoded, opening)), height, state_hash)
    with scratch_folder(path.parent) as scratch:
        with closing(Store(draft := scratch / path.name)) as store:
            _fill(store, chain(opening, frames), height)
            _verify(store, genesis, received.digest())
            if block:
                store.commit({StoredBlock: {(height,): StoredBlock(height, block)}})
        sync(draft)
        draft.rename(path)
    sync(path.parent)
    # Only now, since parsing a stranger's JSON takes many times its size.
    return Genesis.checked(json.loads(genesis), "the snapshot's genesis")


def _pieces(ledger: Snapshot) -> Iterator[bytes]:
    head = ledger.head()
    earliest = Earliest(history.NAME, head.height + 1, history.hash_before(ledger, head.height))
    opening = [(type(r), [r]) for r in (head, earliest, *ledger.scan(StoredBlock, 0))]
    yield _MAGIC + bytes([FORMAT])
    for kind, records in chain(opening, commitment.covered(ledger)):
        for data in encoding.encode_each(kind, records):
            yield len(data).to_bytes(4) + data
    yield bytes(4)


def _chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    buffer = bytearray()
    for piece in pieces:
        buffer += piece
        while len(buffer) > CHUNK_BYTES:
            yield bytes(buffer[:CHUNK_BYTES])
            del buffer[:CHUNK_BYTES]
    yield bytes(buffer)


def _frames(chunks: Iterable[bytes], max_bytes: int) -> Iterator[bytes]:
    """Each record's bytes, however the stream was cut into chunks."""
    rest, buffer, size = iter(chunks), bytearray(), 0

    def take(count: int) -> bytes:
        nonlocal size
        if size + count > max_bytes:
            raise Rejected(Reason.TOO_LARGE, f"the snapshot takes more than {max_bytes} bytes")
        while len(buffer) < count:
            if (chunk := next(rest, None)) is None:
                raise _bad(f"it is cut short, after {size + len(buffer)} bytes")
            buffer.extend(chunk)
        taken, size = bytes(buffer[:count]), size + count
        del buffer[:count]
        return taken

    if take(len(_MAGIC)) != _MAGIC:
        raise _bad("it does not start as a snapshot does")
    if (version := take(1)[0]) != FORMAT:
        raise _bad(f"its format is {version}, and this release reads only {FORMAT}")
    while length := int.from_bytes(take(4)):
        if length > MAX_RECORD_BYTES:
            cause = f"has a record of {length} bytes; the limit is {MAX_RECORD_BYTES}"
            raise Rejected(Reason.TOO_LARGE, f"the snapshot {cause}")
        yield take(length)
    if buffer or any(rest):
        raise _bad("it goes on after its end")


def _decoded(frame: bytes) -> Record:
    try:
        return encoding.decode(frame)
    except ValueError as error:
        raise _bad(f"a record is malformed: {error!s:.100}") from error


def _checked_opening(records: list[Record], height: int, state_hash: bytes) -> bytes:
    """Refuse another height's or another chain's before fetching it. Returns the genesis."""
    match records:
        case [Head() as head, Earliest() as earliest, StoredBlock(0, genesis)]:
            if head.height != height:
                raise _bad(f"it is of height {head.height}, not {height}")
            if head.state_hash != state_hash:
                raise _bad(f"its state hash is not the one that header {height + 1} signs")
            if not commitment.is_chained(head, earliest.hash_before):
                raise _bad("its head does not give its state hash")
            return genesis
    raise _bad("it does not start with a head and a genesis")


def _fill(store: Store, frames: Iterator[bytes], height: int) -> None:
    writes: Writes = defaultdict(dict)
    size = 0
    for index, frame in enumerate(frames):
        record = _decoded(frame)
        if index >= 3 and not commitment.may_cover(type(record)):
            raise _bad(f"it holds a {record.kind}, which is no part of the state")
        writes[type(record)][record.key()] = record
        if isinstance(record, StoredPrior):
            writes[PriorUse][record.key()] = PriorUse(record.id, height)
        if (size := size + len(frame)) >= _BATCH_BYTES or index == 2:
            store.commit(writes)
            writes, size = defaultdict(dict), 0
    store.commit(writes)


def _verify(store: Store, genesis: bytes, received: bytes) -> None:
    written = hashlib.sha256()
    with store.snapshot() as ledger:
        try:
            commitment.verify(ledger, digest("genesis/1", genesis))
        except Fault as error:
            raise _bad(str(error)) from error
        for piece in _pieces(ledger):
            written.update(piece)
    # So the ledger holds nothing beyond what was verified.
    if written.digest() != received:
        raise _bad("it has records that are extra, repeated, or not as a node writes them")


def _bad(cause: str) -> Rejected:
    return Rejected(Reason.BAD_FILE, f"the snapshot is refused: {cause}")
