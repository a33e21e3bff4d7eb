"""A draft of the next state: writes held in memory, over a committed snapshot."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, Protocol, TypeVar

from priorchain_ledger.records import Key, Record

R = TypeVar("R", bound=Record)
T = TypeVar("T")

# What a block leaves under each key that it touched. None is a deletion.
Writes = dict[type[Record], dict[Key, Any]]


class Reader(Protocol):
    def get(self, kind: type[R], *key: object) -> R | None: ...

    def scan(
        self,
        kind: type[R],
        *prefix: object,
        limit: int | None = None,
        after: Key = (),
        descending: bool = False,
    ) -> list[R]:
        """The records whose key starts with `prefix`, in key order.

        `after` is the rest of the last key seen.
        """


class Committed(Reader, Protocol):
    def select(self, statement: str, *values: object) -> Sequence[Any]: ...

    def each(self, kind: type[R], clauses: str = "", *values: object) -> Iterator[R]: ...


class Ledger:
    """Nothing here is durable until `Store.commit` is given `writes`."""

    def __init__(self, committed: Committed) -> None:
        self.committed = committed
        # It keeps all that it reads, so it is only for keys that the draft's own writes name.
        self.get_committed_once = cache(committed.get)
        self.writes: Writes = defaultdict(dict)
        # The records put, by the first part of their key, so that a scan reads only its own.
        self._put: dict[tuple[type[Record], object], dict[Key, Any]] = defaultdict(dict)
        # A write mostly follows a read of the same key, so what it replaces need not be read again.
        self._last_read: dict[type[Record], tuple[Key, Any]] = {}
        self._replaced: Writes = defaultdict(dict)
        self._undo: list[tuple[type[Record], Key, object]] = []
        self._depth = 0  # of nested steps

    def get(self, kind: type[R], *key: object) -> R | None:
        written: dict[Key, R | None] = self.writes[kind]
        if key in written:
            return written[key]
        found = self.committed.get(kind, *key)
        self._last_read[kind] = key, found
        return found

    def scan(
        self,
        kind: type[R],
        *prefix: object,
        limit: int | None = None,
        after: Key = (),
        descending: bool = False,
    ) -> list[R]:
        written = self.writes[kind]
        # Each write may hide one committed record, so read that many more.
        wanted = None if limit is None else limit + len(written)
        found = self.committed.scan(kind, *prefix, limit=wanted, after=after, descending=descending)
        if not written:
            return found
        merged = {key: r for r in found if (key := r.key()) not in written}
        merged |= self.drafted(kind, *prefix)
        keys, last = sorted(merged, reverse=descending), (*prefix, *after)
        if after:
            keys = [key for key in keys if (key < last if descending else key > last)]
        return [merged[key] for key in keys[:limit]]

    def replaced(self, kind: type[R], keys: Iterable[Key]) -> Iterator[R]:
        """The committed records under keys that this draft has written."""
        known = self._replaced[kind]
        found = (known[key] if key in known else self.committed.get(kind, *key) for key in keys)
        return filter(None, found)

    def drafted(self, kind: type[R], *prefix: object) -> dict[Key, R]:
        """The records under a prefix that this draft has put, and not deleted since."""
        group = self._put.get((kind, prefix[0]), {}) if prefix else self.writes[kind]
        length = len(prefix)
        return {key: r for key, r in group.items() if r is not None and key[:length] == prefix}

    def put(self, record: Record) -> None:
        self._write(type(record), record.key(), record)

    def delete(self, kind: type[Record], *key: object) -> None:
        self._write(kind, key, None)

    def atomically(self, step: Callable[..., T], *arguments: object) -> T:
        """Run a step, and undo its writes if it raises, with those of the steps inside it."""
        start = len(self._undo)
        self._depth += 1
        try:
            return step(*arguments)
        except BaseException:
            while len(self._undo) > start:
                self._set(*self._undo.pop())
            raise
        finally:
            self._depth -= 1
            if not self._depth:
                self._undo.clear()

    def _write(self, kind: type[Record], key: Key, record: Record | None) -> None:
        if self._depth:
            self._undo.append((kind, key, self.writes[kind].get(key, _UNTOUCHED)))
        if (read := self._last_read.get(kind)) and read[0] == key and not kind.is_bulky:
            self._replaced[kind][key] = read[1]
        self._set(kind, key, record)

    def _set(self, kind: type[Record], key: Key, value: object) -> None:
        if value is _UNTOUCHED:
            del self.writes[kind][key]
            self._replaced[kind].pop(key, None)
        else:
            self.writes[kind][key] = value
        if isinstance(value, Record):
            self._put[kind, key[0]][key] = value
        elif group := self._put.get((kind, key[0])):
            group.pop(key, None)
            if not group:  # or each refused transaction would leave something behind
                del self._put[kind, key[0]]


_UNTOUCHED = object()
