"""Where records come from: files, or rows that a program holds in memory.

A row in memory is read as the same row of a JSON Lines file would be, within the same limits.
"""

import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from priorchain.disk.home import expanded
from priorchain.member.corpus.cells import folded, with_classes, without_nulls
from priorchain.member.corpus.layouts import Layout
from priorchain.member.corpus.limits import (
    MAX_RECORD,
    TOO_DEEP,
    Flaw,
    PlacedRows,
    Unreadable,
    is_too_deep,
    too_long,
)
from priorchain.member.corpus.text_files import OnBytes
from priorchain_ledger import Reason, Rejected

# A path, a list of paths, a list of dicts, a pandas DataFrame or a datasets.Dataset.
Records = Any


@dataclass(frozen=True, eq=False)
class Rows:
    """A list of dicts."""

    held: Any
    name: str

    def __str__(self) -> str:
        return f"the {self.name}"

    def __repr__(self) -> str:
        return f"<{self}>"  # and not the records, which are private

    def read(self, layout: Layout, on_rows: OnBytes | None) -> PlacedRows:
        """A row's place counts from 0, as Python does."""
        try:
            for number, row in enumerate(self._rows(layout)):
                yield f"row {number}", self._plain_or_flaw(row, layout)
                if on_rows:
                    on_rows(1)
        except ValueError as error:  # of a table's columns
            raise Unreadable(self, f"it {error}") from error

    def _plain_or_flaw(self, row: Any, layout: Layout) -> dict[str, Any] | Flaw:
        try:
            return self._plain(row, layout)
        except ValueError as error:
            return Flaw(str(error))

    def _rows(self, layout: Layout) -> Iterator[Any]:
        yield from self.held

    def _plain(self, row: Any, layout: Layout) -> dict[str, Any]:
        if not isinstance(row, Mapping):
            raise ValueError(f"is a {type(row).__name__}, and not a dict")
        # Other keys may hold anything. Only their names are kept, for errors.
        return dict.fromkeys(row) | _as_json({key: row[key] for key in row if layout.looks_at(key)})


class _Table(Rows):
    """Its columns are found as a CSV's are, and its nulls are read as Parquet's."""

    def _plain(self, row: Any, layout: Layout) -> dict[str, Any]:
        return {key: without_nulls(value) for key, value in super()._plain(row, layout).items()}


class _DataFrame(_Table):
    def _rows(self, layout: Layout) -> Iterator[Any]:
        columns = layout.columns([str(name) for name in self.held.columns])
        wanted = self.held.iloc[:, list(columns.values())].astype(object)
        for cells in wanted.where(wanted.notna(), None).itertuples(index=False, name=None):
            yield dict(zip(columns, cells, strict=True))


class _Dataset(_Table):
    def _rows(self, layout: Layout) -> Iterator[Any]:
        # Through its own iterator, since a transform may be what takes the secrets out.
        for row in self.held:
            if isinstance(row, Mapping):
                names = list(row)
                row = {key: row[names[at]] for key, at in layout.columns(names).items()}
            yield row

    def _plain(self, row: Any, layout: Layout) -> dict[str, Any]:
        plain = super()._plain(row, layout)
        items = (
            (folded(name), getattr(one, "feature", one)) for name, one in self._features.items()
        )
        classes = {name: one.names for name, one in items if hasattr(one, "int2str")}
        named = {key: classes[folded(key)] for key in plain if folded(key) in classes}
        return dict(with_classes(plain, named))

    @cached_property
    def _features(self) -> Any:
        return self.held.features


Source = Path | Rows


def sources_of(records: Records) -> tuple[Source, ...]:
    """A string is a path, and never a record."""
    if records is None:
        return ()
    if isinstance(records, str | os.PathLike):
        return (expanded(records),)
    if isinstance(records, Rows):
        return (records,)
    if _is_instance(records, "pandas", "DataFrame"):
        return (_DataFrame(records, "DataFrame"),)
    if _is_instance(records, "datasets", "Dataset"):
        return (_Dataset(records, "Dataset"),)
    if not isinstance(records, Sequence) or isinstance(records, bytes):
        cause = "give a path, a list of dicts, a DataFrame, or one split of a Dataset"
        raise Rejected(Reason.BAD_ARGUMENT, f"cannot read a {type(records).__name__}: {cause}")
    if all(isinstance(item, str | os.PathLike | Rows) for item in records):
        return tuple(source for item in records for source in sources_of(item))
    return (Rows(records, "list"),)


def _is_instance(value: object, module: str, name: str) -> bool:
    """Neither library is required. Whoever has one of its objects has imported it."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _as_json(row: dict[str, Any]) -> dict[str, Any]:
    try:
        text = json.dumps(row, default=_as_builtin, ensure_ascii=False, check_circular=False)
        if len(text) > MAX_RECORD:
            raise ValueError(too_long())
        plain: dict[str, Any] = json.loads(text)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except TypeError as error:
        raise ValueError(f"cannot be written as JSON: {error}") from error
    if is_too_deep(plain):
        raise ValueError(TOO_DEEP)
    return plain


def _as_builtin(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's and torch's arrays and numbers
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")
