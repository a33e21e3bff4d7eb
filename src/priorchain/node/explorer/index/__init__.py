"""The explorer's own SQLite file, so that no page reads a whole block, bank or history.

It follows the ledger in the background, and no block waits for it. All of it can be worked out
again, so it starts afresh if it is damaged, has another layout, or is not of this ledger.
"""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from priorchain.chain.genesis import Genesis
from priorchain.node.explorer.index import blocks, digests, rounds
from priorchain_ledger import Fault, PriorchainError, history
from priorchain_ledger.records import Head
from priorchain_ledger.store import Snapshot, Store

log = logging.getLogger(__name__)

_LAYOUT = 1
_REACH = """
    CREATE TABLE reach (first INTEGER, last INTEGER, state_hash BLOB);
    INSERT INTO reach VALUES (0, 0, NULL);
"""
_STEP_SECONDS = 0.1  # of processor time, after which a step ends with its block or round
_REST_PER_WORK = 9  # so it takes at most a tenth of one processor
_IDLE_SECONDS = 0.5
_PROGRESS = "SELECT schema, closed_rounds FROM progress"


class Index:
    def __init__(self, path: Path, store: Store, genesis: Genesis) -> None:
        self._path, self._store, self._genesis = path, store, genesis
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    @contextmanager
    def reading(self) -> Iterator[tuple[Snapshot, sqlite3.Connection]]:
        """The ledger, and the index as of the same block unless it is far behind."""
        with self._lock, self._store.snapshot() as ledger:
            try:
                database = self._database(ledger)
                with database:
                    _follow_blocks(ledger, database, self._genesis)
                with database:
                    yield ledger, database
            except sqlite3.DatabaseError as error:
                self._discard()
                raise Fault(f"the explorer is making its index again: {error}") from error

    def step(self) -> bool:
        """Do a bounded amount of work. Returns whether there is more."""
        with self.reading() as (ledger, database):
            if blocks.reach(database).last < ledger.head().height:
                return True
            has_more = blocks.forget_below(database, history.earliest_height(ledger))
            digested = digests.reach(database)
            progress = ledger.select(_PROGRESS)
            stale = next((name for name, last in progress if digested.get(name) != last), None)
            if stale is None:
                return has_more
            if not rounds.follow(ledger, database, stale, _STEP_SECONDS):
                return True
        # Without the lock, since it reads a bank and every prior of a round.
        digest = digests.work_out(self._store, self._genesis.parameters, stale)
        with self.reading() as (ledger, database):
            digests.keep(ledger, database, digest)
        return True

    @contextmanager
    def kept_up(self) -> Iterator[None]:
        done = threading.Event()
        thread = threading.Thread(target=self._step_until, args=(done,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            with self._lock:
                self._close()

    def _step_until(self, done: threading.Event) -> None:
        rest = 0.0
        while not done.wait(rest):
            start = time.thread_time()
            try:
                pause = 0.0 if self.step() else _IDLE_SECONDS
            except (PriorchainError, OSError) as error:
                log.warning("cannot index the ledger", extra={"cause": str(error)})
                pause = 60 * _IDLE_SECONDS
            rest = max((time.thread_time() - start) * _REST_PER_WORK, pause)

    def _database(self, ledger: Snapshot) -> sqlite3.Connection:
        try:
            if _is_of(ledger, database := self._connect()):
                return database
        except sqlite3.DatabaseError:  # it is new, or damaged
            pass
        self._discard()
        database = self._connect()
        tables = _REACH + blocks.TABLES + rounds.TABLES + digests.TABLES
        database.executescript(f"BEGIN; {tables} PRAGMA user_version = {_LAYOUT}; COMMIT;")
        first = max(history.earliest_height(ledger), 1)
        with database:
            database.execute("UPDATE reach SET first = ?, last = ?", (first, first - 1))
        return database

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = sqlite3.connect(self._path, check_same_thread=False)
            self._connection.execute("PRAGMA journal_mode = WAL")
            self._connection.execute("PRAGMA synchronous = NORMAL")
        return self._connection

    def _close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _discard(self) -> None:
        self._close()
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)


def _is_of(ledger: Snapshot, database: sqlite3.Connection) -> bool:
    """A ledger that was restored, or pruned past the index, lacks the index's last head."""
    if database.execute("PRAGMA user_version").fetchone() != (_LAYOUT,):
        return False
    reach = blocks.reach(database)
    if reach.last + 1 < history.earliest_height(ledger):
        return False
    head = ledger.get(Head, reach.last)
    return reach.state_hash is None or (head is not None and head.state_hash == reach.state_hash)


def _follow_blocks(ledger: Snapshot, database: sqlite3.Connection, genesis: Genesis) -> None:
    deadline = time.thread_time() + _STEP_SECONDS
    for head in ledger.scan(Head, after=(blocks.reach(database).last,), limit=1_000):
        blocks.add(ledger, database, genesis, head)
        if time.thread_time() > deadline:
            return
