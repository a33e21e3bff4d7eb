"""Parquet and Arrow, a few rows at a time, and only the columns that the layout wants."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from priorchain.member.corpus.arrow_sizes import check_declared_sizes
from priorchain.member.corpus.cells import with_classes, without_nulls
from priorchain.member.corpus.layouts import Layout
from priorchain.member.corpus.limits import (
    MAX_RECORD,
    TOO_DEEP,
    Flaw,
    PlacedRows,
    Unreadable,
    check_expansion,
    is_too_deep,
    too_long,
)
from priorchain.member.corpus.text_files import CountedFile, OnBytes

_Classes = dict[str, list[str]]

_BATCH = 32  # rows
_ARROW_FILE = b"ARROW1"  # a stream, as `datasets` saves it, has no such mark


def rows(path: Path, layout: Layout, on_bytes: OnBytes | None, *, is_parquet: bool) -> PlacedRows:
    number = expanded = 0
    try:
        with CountedFile(path, on_bytes) as file:
            for batch, classes in (_parquet if is_parquet else _arrow)(file, layout):
                batch = _in_plain_types(batch)
                expanded += batch.nbytes
                check_expansion(path, stored=file.count, expanded=expanded)
                for row in _as_python(batch):
                    number += 1
                    yield f"row {number}", with_classes(row, classes)
    except Unreadable:
        raise
    except (pa.ArrowException, OSError, OverflowError, UnicodeError) as error:
        cause = str(error).strip().partition("\n")[0]
        kind = "Parquet" if is_parquet else "Arrow"
        raise Unreadable(path, f"it is not {kind}, or is damaged ({cause})") from error
    except ValueError as error:
        raise Unreadable(path, f"it {error}") from error


def _parquet(file: CountedFile, layout: Layout) -> Iterator[tuple[Any, _Classes]]:
    table = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
    names = table.schema_arrow.names
    columns = {names[at]: key for key, at in layout.columns(names).items()}
    classes = _classes(table.schema_arrow, columns)
    for group in range(table.num_row_groups):
        _check_declared_size(Path(file.name), table.metadata.row_group(group), set(columns))
        for batch in table.iter_batches(_BATCH, [group], list(columns), use_threads=False):
            yield batch.rename_columns([columns[name] for name in batch.schema.names]), classes


def _check_declared_size(path: Path, group: Any, names: set[str]) -> None:
    """A page is expanded whole, so afterwards would be too late."""
    chunks = map(group.column, range(group.num_columns))
    for chunk in (c for c in chunks if c.path_in_schema.partition(".")[0] in names):
        expanded = chunk.total_uncompressed_size
        check_expansion(path, stored=chunk.total_compressed_size, expanded=expanded)


def _arrow(file: CountedFile, layout: Layout) -> Iterator[tuple[Any, _Classes]]:
    is_stream = file.read(len(_ARROW_FILE)) != _ARROW_FILE
    file.seek(0)
    options = pa.ipc.IpcReadOptions(use_threads=False)
    reader = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(file, options=options)
    columns = layout.columns(reader.schema.names)
    classes = _classes(reader.schema, {reader.schema.names[at]: key for key, at in columns.items()})
    check_declared_sizes(Path(file.name), is_stream=is_stream)
    for stored in reader if is_stream else map(reader.get_batch, range(reader.num_record_batches)):
        batch = stored.select(list(columns.values()))
        batch.validate(full=True)  # the reader trusts a file's offsets
        batch = batch.rename_columns(list(columns))
        yield from ((batch.slice(at, _BATCH), classes) for at in range(0, len(batch), _BATCH))


def _classes(schema: Any, keys: dict[str, str]) -> _Classes:
    """The names of each `ClassLabel` column, by its key. `datasets` keeps them in the metadata."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        items = {key: features.get(column) for column, key in keys.items()}
        items = {
            key: one.get("feature", one) for key, one in items.items() if isinstance(one, dict)
        }
        return {
            key: [str(name) for name in one["names"]]
            for key, one in items.items()
            if one.get("_type") == "ClassLabel"
        }
    except (TypeError, KeyError, AttributeError, ValueError, RecursionError):
        return {}


def _in_plain_types(batch: Any) -> Any:
    """Or each slice of a categorical column, or of views, would count as all of it."""
    plain = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in batch.columns]
    plain = [
        c if (kind := _without_views(c.type)) == c.type else pa.concat_arrays([c]).cast(kind)
        for c in plain
    ]
    return pa.record_batch(plain, names=batch.schema.names)


def _without_views(kind: Any) -> Any:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        make = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return make(kind.value_field.with_type(_without_views(kind.value_type)))
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(
        kind, kind
    )


def _as_python(batch: Any) -> Iterator[dict[str, Any] | Flaw]:
    try:
        rows = None if batch.nbytes > MAX_RECORD else batch.to_pylist(maps_as_pydicts="strict")
    except (KeyError, UnicodeError, OverflowError):  # a map's key twice, bad text, a far date
        rows = None
    if rows is not None:
        for row in rows:
            is_fit = not is_too_deep(row)
            yield {key: without_nulls(row[key]) for key in row} if is_fit else Flaw(TOO_DEEP)
    elif len(batch) > 1:
        for at in range(len(batch)):
            yield from _as_python(batch.slice(at, 1))
    else:
        yield Flaw(too_long() if batch.nbytes > MAX_RECORD else "has a value that cannot be read")
