"""What an Arrow file's compressed batches say they expand to. pyarrow expands each one whole.

Field numbers are those of Arrow's File.fbs and Message.fbs.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
from flatbuffers.table import Table  # type: ignore[import-untyped]

from priorchain.member.corpus.limits import check_expansion

_FOOTER_END = struct.Struct("<i6s")
_BLOCK, _BUFFER, _LENGTH = struct.Struct("<qi4xq"), struct.Struct("<qq"), struct.Struct("<q")
_DICTIONARIES, _BATCHES = 2, 3  # in a footer
_HEADER, _DATA, _BUFFERS, _COMPRESSION = 2, 1, 2, 3


def check_declared_sizes(path: Path, *, is_stream: bool) -> None:
    stored = expanded = 0
    with pa.memory_map(str(path)) as file:
        try:
            for message in (
                pa.ipc.MessageReader.open_stream(file) if is_stream else _in_footer(file)
            ):
                if message.type != "schema":
                    stored, expanded = stored + message.body.size, expanded + _declared(message)
                    check_expansion(path, stored=stored, expanded=expanded)
        except (struct.error, TypeError, AttributeError, EOFError) as error:
            raise pa.ArrowInvalid("its table of batches cannot be read") from error


def _in_footer(file: Any) -> Iterator[Any]:
    end = file.size() - _FOOTER_END.size
    length, _ = _FOOTER_END.unpack(file.read_at(_FOOTER_END.size, end))
    footer = _root(file.read_at(length, end - length))
    for field in (_DICTIONARIES, _BATCHES):
        for offset, _, _ in _structs(footer, field, _BLOCK):
            file.seek(offset)
            yield pa.ipc.read_message(file)


def _declared(message: Any) -> int:
    batch = _child(_root(message.metadata.to_pybytes()), _HEADER)
    if message.type == "dictionary":
        batch = _child(batch, _DATA)
    if not _offset(batch, _COMPRESSION):
        return 0
    # Each compressed buffer begins with its length, or with −1 if it was left as it was.
    starts = (start for start, size in _structs(batch, _BUFFERS, _BUFFER) if size)
    return sum(max(_LENGTH.unpack_from(message.body, start)[0], 0) for start in starts)


def _root(data: bytes) -> Any:
    return Table(data, struct.unpack_from("<I", data)[0])


def _offset(table: Any, field: int) -> int:
    return int(table.Offset(4 + 2 * field))


def _child(table: Any, field: int) -> Any:
    return Table(table.Bytes, table.Indirect(table.Pos + _offset(table, field)))


def _structs(table: Any, field: int, layout: struct.Struct) -> Iterator[tuple[Any, ...]]:
    offset = _offset(table, field)
    for number in range(table.VectorLen(offset) if offset else 0):
        yield layout.unpack_from(table.Bytes, table.Vector(offset) + number * layout.size)
