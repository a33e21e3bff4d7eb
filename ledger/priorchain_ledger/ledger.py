"""A draft of the next state: writes held in memory, over a committed snapshot."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from priorchain_ledger.records import Key, Record

R = TypeVar("R", bound=Record)
T = TypeVar("T")

# What a block leaves under each key that it touched. None is a deletion.
Writes = dict[type[Record], dict[Key, Any]]


class Reader(Protocol):
    def get(self, kind: type[R], *key: object) -> R | None: ...

    def scan(self, kind: type[R], *prefix: object, limit: int | None = None) -> list[R]:
        """The records whose key starts with `prefix`, in key order."""


class Ledger:
    """Nothing here is durable until `Store.commit` is given `writes`."""

    def __init__(self, committed: Reader) -> None:
        self._committed = committed
        self._undo: list[tuple[dict[Key, Any], Key, object]] = []
        self.writes: Writes = defaultdict(dict)
        # Keys by their first part, or a block of scans would read all its own writes each time.
        self._touched: dict[tuple[type[Record], object], dict[Key, None]] = defaultdict(dict)

    def get(self, kind: type[R], *key: object) -> R | None:
        written: dict[Key, R | None] = self.writes[kind]
        return written[key] if key in written else self._committed.get(kind, *key)

    def scan(self, kind: type[R], *prefix: object, limit: int | None = None) -> list[R]:
        writes = self.writes[kind]
        keys = self._touched.get((kind, prefix[0]), ()) if prefix else writes
        written = {k: writes[k] for k in keys if k in writes and k[: len(prefix)] == prefix}
        # Each write may hide one committed record, so read that many more.
        wanted = None if limit is None else limit + len(written)
        merged = {r.key(): r for r in self._committed.scan(kind, *prefix, limit=wanted)} | written
        return [merged[key] for key in sorted(merged) if merged[key] is not None][:limit]

    def put(self, record: Record) -> None:
        self._write(type(record), record.key(), record)

    def delete(self, kind: type[Record], *key: object) -> None:
        self._write(kind, key, None)

    def atomically(self, step: Callable[..., T], *arguments: object) -> T:
        """Run a step, and undo its writes if it raises. Steps do not nest."""
        self._undo.clear()
        try:
            return step(*arguments)
        except BaseException:
            for written, key, earlier in reversed(self._undo):
                if earlier is _UNTOUCHED:
                    del written[key]
                else:
                    written[key] = earlier
            raise

    def _write(self, kind: type[Record], key: Key, record: Record | None) -> None:
        written = self.writes[kind]
        self._touched[kind, key[0]][key] = None
        self._undo.append((written, key, written.get(key, _UNTOUCHED)))
        written[key] = record


_UNTOUCHED = object()
