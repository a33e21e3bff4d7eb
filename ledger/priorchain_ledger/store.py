"""The SQLite file: consistent snapshots to read, and one durable transaction per block."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy.dialects import sqlite

from priorchain_ledger.errors import Fault
from priorchain_ledger.ledger import R, Writes
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Head, Key, Record
from priorchain_ledger.tables import TABLES
from priorchain_ledger.values import Address, Amount

_MIGRATING = threading.Lock()  # Alembic keeps its connection in a global

# Or the driver looks for an adapter each time that it meets one of these.
sqlite3.register_adapter(Address, str.__str__)
sqlite3.register_adapter(Pool, str.__str__)
sqlite3.register_adapter(Amount, int)


class Store:
    """Opens a ledger file, creating or migrating it as needed. One process may write to it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        url = sa.URL.create("sqlite", database=str(path))
        # Last in, first out: a connection's cache survives only its own commits.
        self.engine = sa.create_engine(url, max_overflow=-1, pool_use_lifo=True)
        sa.event.listen(self.engine, "connect", _configure)
        # Left to itself the driver begins no transaction for reads or for DDL.
        sa.event.listen(self.engine, "begin", lambda conn: conn.exec_driver_sql("BEGIN"))
        self._migrate()

    def snapshot(self) -> "Snapshot":
        with self._faults():
            return Snapshot(self.engine.raw_connection())

    def commit(self, writes: Writes) -> None:
        with self._transaction() as connection:
            for kind, written in writes.items():
                statements = _STATEMENTS[kind]
                gone = [key for key, record in written.items() if record is None]
                rows = [r.row() for r in written.values() if r is not None]
                for statement, batch in [(statements.delete, gone), (statements.put, rows)]:
                    if batch:
                        connection.exec_driver_sql(statement, batch)

    def copy_to(self, path: Path) -> None:
        """Write a new file with the ledger as of one block. Commits go on meanwhile."""
        with self._faults(), closing(self.engine.raw_connection()) as connection:
            try:
                connection.cursor().execute("VACUUM INTO ?", (str(path),))
            except sqlite3.DatabaseError as error:
                raise Fault(f"cannot copy the ledger {self.path}: {error}") from error

    def close(self) -> None:
        self.engine.dispose()

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "priorchain_ledger:migrations")
        with _MIGRATING, self._transaction() as connection:
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise Fault(f"{self.path} was written by a newer Priorchain: {error}") from error

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        with self._faults(), self.engine.begin() as connection:
            yield connection

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DatabaseError, sqlite3.DatabaseError) as error:
            cause = getattr(error, "orig", error)
            raise Fault(f"cannot use the ledger {self.path}: {cause}") from error


class Snapshot:
    """The ledger as of one committed block, from the first read until `close`."""

    def __init__(self, connection: sa.PoolProxiedConnection) -> None:
        self._connection = connection  # the pool ends its transaction when it is given back
        self._cursor: Any = connection.cursor()
        self._rows("BEGIN", ())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def get(self, kind: type[R], *key: object) -> R | None:
        rows = self._rows(_STATEMENTS[kind].get, key)
        return kind.from_row(rows[0]) if rows else None

    def scan(
        self,
        kind: type[R],
        *prefix: object,
        limit: int | None = None,
        after: Key = (),
        where: Mapping[str, object] | None = None,
        descending: bool = False,
    ) -> list[R]:
        """Records whose key starts with `prefix`; `after` is the rest of the last key seen."""
        where = where or {}
        names = (*kind.key_names()[: len(prefix)], *where)
        query = _STATEMENTS[kind].scan(len(prefix), names, bool(after), descending)
        values = (*prefix, *where.values(), *after, -1 if limit is None else limit)
        return list(map(kind.from_row, self._rows(query, values)))

    def total(self, kind: type[Record], field: str, **equal: object) -> Amount:
        query = _STATEMENTS[kind].total(field, tuple(equal))
        return Amount(self._rows(query, tuple(equal.values()))[0][0] or 0)

    def head(self) -> Head:
        heads = self.scan(Head, limit=1, descending=True)
        if not heads:
            raise Fault("the ledger holds no genesis")
        return heads[0]

    def _rows(self, statement: str, values: tuple[object, ...]) -> Sequence[Any]:
        try:
            rows: list[Any] = self._cursor.execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise Fault(f"cannot read the ledger: {error}") from error
        return rows


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None
    connection.execute("PRAGMA journal_mode = WAL")
    # A receipt promises that the block survives a power cut.
    connection.execute("PRAGMA synchronous = FULL")


class _Statements:
    """One table's statements, compiled once: building one costs far more than running it."""

    def __init__(self, kind: type[Record]) -> None:
        self._table = table = TABLES[kind]
        self._key = [table.c[name] for name in kind.key_names()]
        has_key = [column == sa.bindparam(column.name) for column in self._key]
        self.get = _sql(table.select().where(*has_key))
        self.delete = _sql(table.delete().where(*has_key))
        self.put = _sql(table.insert().prefix_with("OR REPLACE"))
        self.scan, self.total = cache(self._scan), cache(self._total)

    def _total(self, field: str, equal: tuple[str, ...]) -> str:
        query = sa.select(sa.func.sum(self._table.c[field]))
        return _sql(query.filter_by(**{name: sa.bindparam(name) for name in equal}))

    def _scan(self, fixed: int, equal: tuple[str, ...], has_after: bool, descending: bool) -> str:
        rest = self._key[fixed:]
        query = self._table.select().filter_by(**{name: sa.bindparam(name) for name in equal})
        if has_after:
            position = sa.tuple_(*rest)
            last = sa.tuple_(*(sa.bindparam(f"after_{column.name}") for column in rest))
            query = query.where(position < last if descending else position > last)
        query = query.order_by(*(column.desc() if descending else column for column in rest))
        return f"{_sql(query)} LIMIT ?"


def _sql(statement: sa.ClauseElement) -> str:
    return str(statement.compile(dialect=sqlite.dialect()))


_STATEMENTS = {kind: _Statements(kind) for kind in TABLES}
