"""What has been spent of each privacy budget, in a SQLite file that a user's processes share.

A budget belongs to a body of records, and not to a schema. Whether it has room never depends on the
records, since everyone can see when an agent stops.
"""

import logging
import sqlite3
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from priorchain.disk.files import PRIVATE
from priorchain.member.privacy.mechanism import Mechanism, calibrate
from priorchain_ledger import Reason, Rejected

log = logging.getLogger(__name__)

_VERSION = 1
_WAIT_SECONDS = 600  # for another process that is claiming millions of records
_TABLES = (
    """CREATE TABLE budgets (name TEXT PRIMARY KEY, unit TEXT, epsilon REAL, delta REAL,
    noise_multiplier REAL, sampling_rate REAL, releases INTEGER) STRICT""",
    "CREATE TABLE claims (key BLOB PRIMARY KEY, budget TEXT) STRICT, WITHOUT ROWID",
)


@dataclass(frozen=True)
class Plan:
    """What the user asks for. The first release fixes the noise that `releases` of them need."""

    name: str
    epsilon: float
    delta: float
    releases: int
    sampling_rate: float
    unit: str = ""  # the field that groups records; by default each record stands alone


@dataclass(frozen=True)
class Spending:
    name: str
    unit: str
    epsilon: float  # the limit
    delta: float
    mechanism: Mechanism
    releases: int

    def spent(self) -> float:
        return self.mechanism.epsilon(self.releases, self.delta)

    def releases_left(self) -> int:
        def cost(more: int) -> float:
            return self.mechanism.epsilon(self.releases + more, self.delta)

        beyond = next(2**n for n in count() if cost(2**n) > self.epsilon)
        return bisect_right(range(1, beyond), self.epsilon, key=cost)


class Budget:
    def __init__(self, file: Path, plan: Plan) -> None:
        self._file, self.plan = file, plan
        mechanism = calibrate(plan.epsilon, plan.delta, plan.releases, plan.sampling_rate)
        with _transaction(file) as database:
            old = _read(database).get(plan.name)
            if old and old.unit != plan.unit:
                cause = f"protects {_each(old.unit)}, and cannot also protect {_each(plan.unit)}"
                raise Rejected(Reason.BAD_ARGUMENT, f"the privacy budget {plan.name!r} {cause}")
            if not (old and old.releases):
                _write(
                    database, Spending(plan.name, plan.unit, plan.epsilon, plan.delta, mechanism, 0)
                )

    def draw(self) -> Mechanism | None:
        """Pay for one release, durably, before any of it is computed. None if there is no room."""
        plan = self.plan
        with _transaction(self._file) as database:
            if not (old := _read(database).get(plan.name)):
                cause = (
                    f"the privacy budget {plan.name} is gone from {self._file}: restore the file"
                )
                raise Rejected(Reason.BAD_FILE, cause)
            new = replace(old, epsilon=plan.epsilon, delta=plan.delta, releases=old.releases + 1)
            if new.spent() > plan.epsilon:
                log.warning(
                    "warning: publishing nothing, since the privacy budget %s has spent ε = %.2f "
                    "of %g. Raise --epsilon, or give records that are new a --budget of their own",
                    *(plan.name, replace(new, releases=old.releases).spent(), plan.epsilon),
                )
                return None
            _write(database, new)
        return new.mechanism

    def claim(self, units: Iterable[tuple[bytes, bytes]]) -> Iterator[bytes]:
        """Given each record's unit and content, the units that another budget had first.

        The caller leaves those out. That depends on no other unit, so it reveals nothing.
        """
        name = self.plan.name
        with _transaction(self._file) as database:
            budgets = _read(database)

            def owner(key: bytes) -> Spending:
                database.execute("INSERT OR IGNORE INTO claims VALUES (?, ?)", (key, name))
                found = database.execute("SELECT budget FROM claims WHERE key = ?", (key,))
                return budgets[found.fetchone()[0]]

            for unit, content in units:
                if (other := owner(content)).unit != self.plan.unit:
                    cause = f"the budget {other.name!r}, which protects {_each(other.unit)}"
                    raise Rejected(Reason.BAD_ARGUMENT, f"some of these records belong to {cause}")
                if owner(unit).name != name:
                    yield unit


def budgets_file(home: Path) -> Path:
    return home / "privacy.db"


def spendings(file: Path) -> list[Spending]:
    if not file.exists():
        return []
    with _transaction(file) as database:
        return list(_read(database).values())


@contextmanager
def _transaction(file: Path) -> Iterator[sqlite3.Connection]:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch(PRIVATE)
    try:
        with closing(sqlite3.connect(file, _WAIT_SECONDS, isolation_level=None)) as database:
            database.execute("PRAGMA synchronous = EXTRA")
            database.execute("PRAGMA fullfsync = ON")
            database.execute("BEGIN IMMEDIATE")
            _prepare(database, file)
            yield database
            database.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        cause = f"cannot use the privacy budgets in {file} ({error}), so nothing is published"
        raise Rejected(Reason.BAD_FILE, cause) from error


def _prepare(database: sqlite3.Connection, file: Path) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > _VERSION:
        raise Rejected(Reason.BAD_FILE, f"{file} is from a newer release: update Priorchain")
    if not version:
        for statement in (*_TABLES, f"PRAGMA user_version = {_VERSION}"):
            database.execute(statement)


def _read(database: sqlite3.Connection) -> dict[str, Spending]:
    rows = database.execute("SELECT * FROM budgets ORDER BY name")
    return {
        name: Spending(name, unit, epsilon, delta, Mechanism(noise, rate), releases)
        for name, unit, epsilon, delta, noise, rate, releases in rows
    }


def _write(database: sqlite3.Connection, one: Spending) -> None:
    noise, rate = one.mechanism.noise_multiplier, one.mechanism.sampling_rate
    row = one.name, one.unit, one.epsilon, one.delta, noise, rate, one.releases
    database.execute("INSERT OR REPLACE INTO budgets VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def _each(unit: str) -> str:
    return f"each value of {unit!r}" if unit else "each record"
