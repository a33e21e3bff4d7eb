"""A record as bytes, for the commitment to the state and for snapshots.

It is a MessagePack array of the kind and the hashed fields, in the order of their declaration.
Empty fields at the end are left out, so appending a field to a kind keeps the old encodings.
"""

from collections.abc import Iterable, Iterator
from dataclasses import fields
from operator import attrgetter
from typing import Any

import msgpack

from priorchain_ledger.records import KINDS, Record

_MAX_FIELDS = 32
_KINDS = {kind.kind: kind for kind in KINDS}
_TYPES: dict[type[Record], dict[str, Any]] = {
    kind: {field.name: field.type for field in fields(kind) if field.name in kind.hashed_names()}
    for kind in KINDS
}


def encode_each(kind: type[Record], records: Iterable[Record]) -> Iterator[bytes]:
    pack, values = msgpack.Packer().pack, attrgetter("kind", *_TYPES[kind])
    for record in records:
        row = values(record)
        while not row[-1]:
            row = row[:-1]
        yield pack(row)


def decode(data: bytes) -> Record:
    """Raise `ValueError` unless it is a record that SQLite can hold. Anyone may have sent it."""
    limits = {"max_array_len": _MAX_FIELDS, "max_map_len": 0, "max_ext_len": 0}
    row = msgpack.unpackb(data, list_hook=_flat, **limits)
    if not (isinstance(row, list) and row and (kind := _KINDS.get(row[0]))):
        raise ValueError("it is no known kind of record")
    given, types = row[1:], _TYPES[kind]
    if len(given) > len(types):
        raise ValueError(f"it has more fields than a {kind.kind} has")
    values = {name: declared() for name, declared in types.items()}
    for (name, declared), value in zip(types.items(), given, strict=False):
        if not issubclass(declared, type(value)) or (type(value) is int and value >= 2**63):
            raise ValueError(f"its {name} is not that of a {kind.kind}")
        values[name] = declared(value)
    return kind(**values)


def _flat(row: list[Any]) -> list[Any]:
    """Called as each array ends, so nested ones are refused before they fill the memory."""
    if any(type(value) not in (bytes, str, int, bool) for value in row):
        raise ValueError("it holds something other than numbers, text and bytes")
    return row
