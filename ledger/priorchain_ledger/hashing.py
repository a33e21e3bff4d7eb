"""Tagged hashes of typed values, and the state hash built from them."""

import hashlib
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a wallet hashes too, and has no use for the records
    from priorchain_ledger.ledger import Writes
    from priorchain_ledger.records import Record

Hashable = bytes | str | int


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def digest(tag: str, *values: Hashable) -> bytes:
    """SHA-256 over values framed by type and length, so that no two lists hash alike."""
    return sha256(b"".join([_tag(tag), *map(_frame, values)]))


def record_digest(record: "Record") -> bytes:
    """Fields go by name and empty ones are left out, so adding a field keeps the old hashes."""
    data, labels = _layout(record.kind, record.hashed_names())
    for name, label in labels:
        if value := getattr(record, name):
            data += label + _frame(value)
    return hashlib.sha256(data).digest()


def writes_digest(writes: "Writes") -> bytes:
    entries = [
        digest("delete/1", kind.kind, *key) if record is None else record_digest(record)
        for kind, written in writes.items()
        for key, record in written.items()
    ]
    return digest("writes/1", *sorted(entries))


def state_hash(previous: bytes, time: int, running_time: int, writes: bytes, root: bytes) -> bytes:
    return digest("state/1", previous, time, running_time, writes, root)


def _frame(value: Hashable) -> bytes:
    if isinstance(value, str):
        marker, data = b"s", value.encode()
    elif isinstance(value, int):
        marker, data = b"i", b"%d" % value
    else:
        marker, data = b"b", value
    return marker + len(data).to_bytes(4) + data


@cache
def _tag(tag: str) -> bytes:
    return _frame(f"priorchain/{tag}")


@cache
def _layout(kind: str, names: tuple[str, ...]) -> tuple[bytes, list[tuple[str, bytes]]]:
    """How a kind's digests begin, and each hashed field's name with its frame."""
    return _tag("record/1") + _frame(kind), [(name, _frame(name)) for name in names]
