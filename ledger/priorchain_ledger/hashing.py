"""Tagged hashes of typed values, and the state hash built from them."""

import hashlib
from dataclasses import fields
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a wallet hashes too, and has no use for the records
    from priorchain_ledger.ledger import Writes
    from priorchain_ledger.records import Record

Hashable = bytes | str | int


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def digest(tag: str, *values: Hashable) -> bytes:
    """SHA-256 over values framed by type and length, so that no two lists hash alike."""
    hasher = hashlib.sha256()
    for value in (f"priorchain/{tag}", *values):
        if isinstance(value, bytes):
            marker, data = b"b", value
        elif isinstance(value, str):
            marker, data = b"s", value.encode()
        else:
            marker, data = b"i", b"%d" % value
        hasher.update(marker + len(data).to_bytes(4, "big"))
        hasher.update(data)
    return hasher.digest()


def record_digest(record: "Record") -> bytes:
    """Fields go by name and empty ones are left out, so adding a field keeps the old hashes."""
    names = sorted(f.name for f in fields(record) if f.metadata.get("hashed", True))
    pairs = [(name, value) for name in names if (value := getattr(record, name))]
    return digest("record/1", record.kind, *(part for pair in pairs for part in pair))


def writes_digest(writes: "Writes") -> bytes:
    entries = [
        digest("delete/1", kind.kind, *key) if record is None else record_digest(record)
        for kind, written in writes.items()
        for key, record in written.items()
    ]
    return digest("writes/1", *sorted(entries))


def state_hash(previous: bytes, time: int, running_time: int, writes: bytes, root: bytes) -> bytes:
    return digest("state/1", previous, time, running_time, writes, root)
