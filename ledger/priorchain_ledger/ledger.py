"""A draft of the next state: writes held in memory, over a committed snapshot."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from priorchain_ledger.records import Key, Record

R = TypeVar("R", bound=Record)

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
        self._undo: list[tuple[type[Record], Key, object]] = []
        self.writes: Writes = defaultdict(dict)

    def get(self, kind: type[R], *key: object) -> R | None:
        written: dict[Key, R | None] = self.writes[kind]
        return written[key] if key in written else self._committed.get(kind, *key)

    def scan(self, kind: type[R], *prefix: object, limit: int | None = None) -> list[R]:
        written = {k: r for k, r in self.writes[kind].items() if k[: len(prefix)] == prefix}
        # Each write may hide one committed record, so read that many more.
        wanted = None if limit is None else limit + len(written)
        merged = {r.key(): r for r in self._committed.scan(kind, *prefix, limit=wanted)} | written
        return [merged[key] for key in sorted(merged) if merged[key] is not None][:limit]

    def put(self, record: Record) -> None:
        self._write(type(record), record.key(), record)

    def delete(self, kind: type[Record], *key: object) -> None:
        self._write(kind, key, None)

    @contextmanager
    def atomic(self) -> Iterator[None]:
        """Undo the writes made inside, if an exception leaves."""
        mark = len(self._undo)
        try:
            yield
        except BaseException:
            while len(self._undo) > mark:
                kind, key, earlier = self._undo.pop()
                if earlier is _UNTOUCHED:
                    del self.writes[kind][key]
                else:
                    self.writes[kind][key] = earlier
            raise

    def _write(self, kind: type[Record], key: Key, record: Record | None) -> None:
        self._undo.append((kind, key, self.writes[kind].get(key, _UNTOUCHED)))
        self.writes[kind][key] = record


_UNTOUCHED = object()
