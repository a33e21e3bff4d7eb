"""The SQLite file: consistent snapshots to read, and one durable transaction per block."""

import sqlite3
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError

from priorchain_ledger import excerpts
from priorchain_ledger.errors import Damaged, Fault
from priorchain_ledger.ledger import R, Writes
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Earliest, Era, Head, Key, Record, StoredBlock, StoredPrior
from priorchain_ledger.statements import STATEMENTS
from priorchain_ledger.values import Address, Amount

_MIGRATING = threading.Lock()  # Alembic keeps its connection in a global
# The driver fails to decode an error's own text if that quotes a damaged name.
_ERRORS = (sqlite3.DatabaseError, UnicodeDecodeError)
_CORRUPT = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

# Or the driver looks for an adapter each time that it meets one of these.
sqlite3.register_adapter(Address, str.__str__)
sqlite3.register_adapter(Pool, str.__str__)
sqlite3.register_adapter(Amount, int)


class Store:
    """Opens a ledger file, creating or migrating it as needed. One process may write to it.

    Each record is checked as it is read. After any damage, it gives out only heads.
    """

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        """A read-only store is not migrated. To read its records, use `reading`."""
        self.path, self.damage = path, ""
        query = {"uri": "true", "mode": "ro" if read_only else "rwc"}
        url = sa.URL.create("sqlite", database=path.absolute().as_uri(), query=query)
        # Last in, first out: a connection's cache survives only its own commits.
        self.engine = sa.create_engine(url, max_overflow=-1, pool_use_lifo=True)
        sa.event.listen(self.engine, "connect", _configure_reader if read_only else _configure)
        # Left to itself the driver begins no transaction for reads or for DDL.
        sa.event.listen(self.engine, "begin", lambda conn: conn.exec_driver_sql("BEGIN"))
        if not read_only:
            self._migrate()

    @classmethod
    @contextmanager
    def reading(cls, path: Path) -> Iterator["Store"]:
        """It never writes to the file, which an older node may be using: it migrates a copy."""
        with closing(cls(path, read_only=True)) as store:
            if store.is_current():
                yield store
                return
            with tempfile.TemporaryDirectory() as scratch:
                store.copy_to(copy := Path(scratch, path.name))
                try:
                    with closing(cls(copy)) as migrated:
                        yield migrated
                except Fault as error:
                    raise type(error)(str(error).replace(str(copy), str(path))) from error

    def revision(self) -> str | None:
        """The file's layout. An empty file has none."""
        with self._transaction() as connection:
            return MigrationContext.configure(connection).get_current_revision()

    def is_current(self) -> bool:
        return self.revision() == ScriptDirectory.from_config(_migrations()).get_current_head()

    def snapshot(self) -> "Snapshot":
        with self._faults():
            return Snapshot(self, self.engine.raw_connection())

    def commit(self, writes: Writes) -> None:
        self.require_sound()
        with self._transaction() as connection:
            cursor: Any = connection.connection.cursor()
            for kind, written in excerpts.as_stored(writes).items():
                if written:
                    _write(cursor, kind, written)

    def copy_to(self, path: Path) -> None:
        """Write a new file with the ledger as of one block. Commits go on meanwhile."""
        with self._faults("copy"), closing(self.engine.raw_connection()) as connection:
            connection.cursor().execute("VACUUM INTO ?", (path.absolute().as_uri(),))

    def close(self) -> None:
        self.engine.dispose()

    def require_sound(self) -> None:
        if self.damage:
            raise self.damaged(self.damage)

    def damaged(self, cause: str) -> Damaged:
        """Note the damage, and return what to raise."""
        self.damage = self.damage or cause
        return Damaged(f"the ledger {self.path} is damaged: {cause}")

    def fault(self, error: BaseException, verb: str) -> Fault:
        """What to raise for an error of SQLite's."""
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _CORRUPT:
            return self.damaged(str(error))
        # The driver gives these no code.
        if isinstance(error, UnicodeDecodeError) or str(error).startswith("Could not decode"):
            return self.damaged("a stored string is not UTF-8")
        return Fault(f"cannot {verb} the ledger {self.path}: {error}")

    def _migrate(self) -> None:
        config = _migrations()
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
    def _faults(self, verb: str = "use") -> Iterator[None]:
        try:
            yield
        except (sa.exc.DatabaseError, *_ERRORS) as error:
            raise self.fault(getattr(error, "orig", error), verb) from error


class Snapshot:
    """The ledger as of one committed block, from the first read until `close`."""

    def __init__(self, store: Store, connection: sa.PoolProxiedConnection) -> None:
        self._store = store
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
        found = self.records(kind, STATEMENTS[kind].get, *key)
        return found[0] if found else None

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
        query = STATEMENTS[kind].scan(len(prefix), names, bool(after), descending)
        values = (*prefix, *where.values(), *after, -1 if limit is None else limit)
        return self.records(kind, query, *values)

    def each(self, kind: type[R], clauses: str = "", *values: object) -> Iterator[R]:
        """The records that SQL's clauses select, or all in key order. It holds one at a time."""
        self._store.require_sound()
        statements = STATEMENTS[kind]
        statement = f"{statements.all} {clauses or statements.in_order}"
        try:
            for row in self._cursor.connection.execute(statement, values):
                yield from self._checked(kind, [row])
        except _ERRORS as error:
            raise self._store.fault(error, "read") from error

    def records(self, kind: type[R], statement: str, *values: object) -> list[R]:
        """The whole rows of one table that a statement selects, each one checked."""
        if self._store.damage and kind not in (Head, Earliest, Era):  # a node's status needs these
            self._store.require_sound()
        return self._checked(kind, self._rows(statement, values))

    def rows(self, kind: type[Record], clauses: str, *values: object) -> Sequence[Any]:
        """Checked as records are, and each ends in its checksum. It is quicker for thousands."""
        rows = self.select(f"{STATEMENTS[kind].all} {clauses}", *values)
        self._check(kind, rows)
        return rows

    def select(self, statement: str, *values: object) -> Sequence[Any]:
        """Plain rows, for a count that would be slow as records. No checksum covers them."""
        self._store.require_sound()
        return self._rows(statement, values)

    def total(self, kind: type[Record], field: str, **equal: object) -> Amount:
        query = STATEMENTS[kind].total(field, tuple(equal))
        return Amount(self.select(query, *equal.values())[0][0] or 0)

    def head(self) -> Head:
        heads = self.scan(Head, limit=1, descending=True)
        if not heads:
            raise Fault("the ledger holds no genesis")
        return heads[0]

    def check_page(self, kind: type[Record], after: Key, limit: int) -> Key:
        """Check some rows, without making records of them. Returns the last key, if any."""
        rows = self.select(STATEMENTS[kind].scan(0, (), bool(after), False), *after, limit)
        self._check(kind, rows)
        return tuple(rows[-1][: kind.key_length]) if rows else ()

    def _checked(self, kind: type[R], rows: Sequence[Any]) -> list[R]:
        self._check(kind, rows)
        found: list[Any] = list(map(kind.from_row, rows))
        if kind is StoredBlock:
            found = [excerpts.whole(b, self._excerpt) if b.excerpts else b for b in found]
        return found

    def _excerpt(self, prior_id: bytes) -> bytes:
        if (prior := self.get(StoredPrior, prior_id)) is None:
            raise self._store.damaged(f"table prior has lost {prior_id.hex()}, which a block holds")
        return prior.data

    def _check(self, kind: type[Record], rows: Sequence[Any]) -> None:
        checksum = STATEMENTS[kind].checksum
        for row in rows:
            try:
                if checksum(row) == row[-1]:
                    continue
            except (TypeError, ValueError, OverflowError):  # a value has changed its type
                pass
            raise self._store.damaged(f"a row of table {kind.kind} fails its checksum")

    def _rows(self, statement: str, values: tuple[object, ...]) -> Sequence[Any]:
        try:
            rows: list[Any] = self._cursor.execute(statement, values).fetchall()
        except _ERRORS as error:
            raise self._store.fault(error, "read") from error
        return rows


def _write(cursor: sqlite3.Cursor, kind: type[Record], written: Mapping[Key, Any]) -> None:
    statements = STATEMENTS[kind]
    rows = [record.row() for record in written.values() if record is not None]
    rows = [(*row, statements.checksum(row)) for row in rows]
    cursor.executemany(statements.take_from_sum, written)
    cursor.execute(statements.add_to_sum, [sum(row[-1] for row in rows)])
    if len(rows) < len(written):
        cursor.executemany(statements.delete, [key for key in written if written[key] is None])
    cursor.executemany(statements.put, rows)


def _migrations() -> Config:
    config = Config()
    config.set_main_option("script_location", "priorchain_ledger:migrations")
    return config


def _configure_reader(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None
    connection.execute("PRAGMA journal_mode = WAL")
    # A receipt promises that the block survives a power cut.
    connection.execute("PRAGMA synchronous = FULL")
    # On macOS, a plain sync leaves the data in the drive's cache.
    connection.execute("PRAGMA fullfsync = ON")
    # A long read makes the write-ahead log grow, and it would otherwise never shrink.
    connection.execute(f"PRAGMA journal_size_limit = {8 * 2**20}")
