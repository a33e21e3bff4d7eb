"""`privacy.db`: a SQLite file, which a user's processes share, of what is spent and published.

Each table has a checksum. A count that was damaged could otherwise allow more releases.
"""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from priorchain.disk.files import PRIVATE
from priorchain_ledger import Reason, Rejected

_WAIT_SECONDS = 600  # for another process that is claiming millions of records
_ORDERS = {
    "budgets": "name",
    "claims": "key",
    "publications": "rowid",
    "releases": "series, number",
    "arrivals": "series, key",
}
# The statements that lead to each version, which SQLite's `user_version` holds.
_VERSIONS = (
    (
        """CREATE TABLE budgets (name TEXT PRIMARY KEY, unit TEXT, epsilon REAL, delta REAL,
        noise_multiplier REAL, sampling_rate REAL, releases INTEGER) STRICT""",
        "CREATE TABLE claims (key BLOB PRIMARY KEY, budget TEXT) STRICT, WITHOUT ROWID",
    ),
    (
        "ALTER TABLE budgets ADD COLUMN unlisted INTEGER",
        "UPDATE budgets SET unlisted = releases",
        """CREATE TABLE publications (chain TEXT, schema TEXT, account TEXT, round INTEGER,
        phase TEXT, cover TEXT, time TEXT, bytes INTEGER, sha256 TEXT) STRICT""",
        "ALTER TABLE budgets ADD COLUMN is_disjoint INTEGER DEFAULT 0",
        """CREATE TABLE releases (series TEXT, number INTEGER, labels TEXT, deviation REAL,
        sums BLOB, time REAL, threshold_noise REAL, PRIMARY KEY (series, number)) STRICT""",
        """CREATE TABLE arrivals (series TEXT, key BLOB, counted_for INTEGER, is_released INTEGER,
        PRIMARY KEY (series, key)) STRICT, WITHOUT ROWID""",
        "CREATE TABLE checksums (name TEXT PRIMARY KEY, value BLOB) STRICT, WITHOUT ROWID",
    ),
)


def file_in(home: Path) -> Path:
    return home / "privacy.db"


@contextmanager
def transaction(home: Path, *tables: str) -> Iterator[sqlite3.Connection]:
    """On these tables, which it checks first. It is on disk when the block ends."""
    file = file_in(home)
    home.mkdir(parents=True, exist_ok=True)
    file.touch(PRIVATE)
    try:
        with closing(sqlite3.connect(file, _WAIT_SECONDS, isolation_level=None)) as database:
            database.execute("PRAGMA synchronous = EXTRA")
            database.execute("PRAGMA fullfsync = ON")
            database.execute("BEGIN IMMEDIATE")
            _migrate(database, file)
            for table in tables:
                _check(database, table)
            changes = database.total_changes
            yield database
            if database.total_changes != changes:
                _keep_checksums(database, tables)
            database.execute("COMMIT")
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        cause = f"cannot use the privacy budgets in {file} ({error}), so nothing is published"
        raise Rejected(Reason.BAD_FILE, f"{cause}: restore the file from a backup") from error


def _migrate(database: sqlite3.Connection, file: Path) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if not 0 <= version <= len(_VERSIONS):
        raise Rejected(Reason.BAD_FILE, f"{file} is damaged, or is from a newer release")
    if version < len(_VERSIONS):
        for statements in _VERSIONS[version:]:
            for statement in statements:
                database.execute(statement)
        database.execute(f"PRAGMA user_version = {len(_VERSIONS)}")
        _keep_checksums(database, tuple(_ORDERS))


def _check(database: sqlite3.Connection, table: str) -> None:
    (verdict, *_) = database.execute(f"PRAGMA integrity_check({table})").fetchone()
    kept = database.execute("SELECT value FROM checksums WHERE name = ?", (table,)).fetchone()
    if verdict != "ok" or kept != (_checksum(database, table),):
        raise sqlite3.DatabaseError(f"its table of {table} is damaged")


def _keep_checksums(database: sqlite3.Connection, tables: tuple[str, ...]) -> None:
    rows = [(table, _checksum(database, table)) for table in tables]
    database.executemany("INSERT OR REPLACE INTO checksums VALUES (?, ?)", rows)


def _checksum(database: sqlite3.Connection, table: str) -> bytes:
    whole = hashlib.sha256()
    for row in database.execute(f"SELECT * FROM {table} ORDER BY {_ORDERS[table]}"):
        whole.update(ascii(row).encode())
    return whole.digest()
