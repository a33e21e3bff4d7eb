"""What has been spent of each privacy budget.

A budget belongs to a body of records, and not to a schema. Whether it has room never depends on the
records, since everyone can see when an agent stops.

A count must never go back. So the journal keeps a copy of each, and a process remembers its own.
If `privacy.db` is behind either, nothing is released.
"""

import logging
import sqlite3
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Literal

from priorchain.chain.file_model import FileModel
from priorchain.member.privacy import store
from priorchain.member.privacy.mechanism import Mechanism, calibrate
from priorchain_ledger import Reason, Rejected

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """What the user asks for. The first release fixes the noise that `releases` of them need."""

    name: str
    epsilon: float
    delta: float
    releases: int
    sampling_rate: float
    unit: str = ""  # the field that groups records; by default each record stands alone
    # Set if each unit is in one release only. It names the releases that a member adds up.
    series: str = ""


@dataclass(frozen=True)
class Spending:
    name: str
    unit: str
    epsilon: float  # the limit
    delta: float
    mechanism: Mechanism
    releases: int
    unlisted: int = 0  # releases from before the home listed what it published
    is_disjoint: bool = False  # no unit is in two of its releases, so their costs do not add up

    def spent(self) -> float:
        return self.mechanism.epsilon(
            min(self.releases, 1) if self.is_disjoint else self.releases, self.delta
        )

    def releases_left(self) -> int:
        """That could read a unit which has been in all the releases so far."""
        if self.is_disjoint:
            return 0 if self.releases else 1

        def cost(more: int) -> float:
            return self.mechanism.epsilon(self.releases + more, self.delta)

        beyond = next(2**n for n in count() if cost(2**n) > self.epsilon)
        return bisect_right(range(1, beyond), self.epsilon, key=cost)


class Copy(FileModel):
    """The journal's copy of the budgets that have made a release."""

    version: Literal[1] = 1
    budgets: tuple[Spending, ...] = ()


class Budget:
    def __init__(self, home: Path, plan: Plan) -> None:
        self.home, self.plan, self._has_warned = home, plan, False
        with store.transaction(home, "budgets") as database:
            old = _read(database, home).get(plan.name)
            if old and old.unit != plan.unit:
                cause = f"protects {_each(old.unit)}, and cannot also protect {_each(plan.unit)}"
                raise Rejected(Reason.BAD_ARGUMENT, f"the privacy budget {plan.name!r} {cause}")
            if not (old and old.releases):
                mechanism = calibrate(plan.epsilon, plan.delta, plan.releases, plan.sampling_rate)
                old = Spending(plan.name, plan.unit, plan.epsilon, plan.delta, mechanism, 0)
                old = replace(old, is_disjoint=bool(plan.series))
                _write(database, old)
        self._releases = old.releases

    def draw(self) -> Mechanism | None:
        """Pay for one release, durably, before any of it is computed. None if there is no room."""
        with store.transaction(self.home, "budgets") as database:
            paid = self._after_one_more(self._read(database)[self.plan.name])
            if paid is None:
                return None
            _write(database, paid)
        self.keep_copy()
        return paid.mechanism

    def pay_for_new_units(self, database: sqlite3.Connection) -> None:
        """In the transaction that stores their release. The weakest guarantee so far stands."""
        old, plan = self._read(database)[self.plan.name], self.plan
        epsilon, delta = max(old.epsilon, plan.epsilon), max(old.delta, plan.delta)
        mechanism = calibrate(epsilon, delta, releases=1, sampling_rate=1)
        paid = replace(old, epsilon=epsilon, delta=delta, mechanism=mechanism)
        _write(database, replace(paid, releases=old.releases + 1))

    def is_new(self, database: sqlite3.Connection) -> bool:
        """By the file, since another process may have made its first release."""
        return not self._read(database)[self.plan.name].releases

    def keep_copy(self) -> None:
        """Only once the file has a payment, so that a crash cannot leave the copy ahead."""
        with store.transaction(self.home, "budgets") as database:
            budgets = self._read(database)
            self._releases = budgets[self.plan.name].releases
            used = tuple(one for one in budgets.values() if one.releases)
            Copy(budgets=used).save(_copy_file(self.home), overwrite=True)

    def has_room(self) -> bool:
        with store.transaction(self.home, "budgets") as database:
            return self._after_one_more(self._read(database)[self.plan.name]) is not None

    def share_spent(self) -> float:
        """Of the releases that were planned, as of this process's latest."""
        return min(self._releases / self.plan.releases, 1)

    def claim(
        self, units: Iterable[tuple[bytes, bytes, Sequence[bytes]]], *, is_a_trial: bool = False
    ) -> Iterator[bytes]:
        """Given each record's unit, content and the unit's other keys: the units to leave out.

        A unit stays with the budget that had it first, under any of its keys. That depends on no
        other unit of this budget, so it reveals nothing. A trial claims none.
        """
        with store.transaction(self.home, "budgets", "claims") as database:
            budgets, ours = self._read(database), self.plan.name

            def owners(keys: Sequence[bytes]) -> set[str]:
                query = f"SELECT budget FROM claims WHERE key IN ({', '.join('?' * len(keys))})"
                return {name for (name,) in database.execute(query, keys)}

            for unit, content, other_keys in units:
                rivals = owners([unit, *other_keys]) - {ours}
                # Two customers may have written the same words. That matters only if the other
                # budget groups its records in another way, so that its units overlap with ours.
                rivals |= {n for n in owners([content]) if budgets[n].unit != self.plan.unit}
                owner = min(rivals, default=ours)
                keys = [] if is_a_trial else [unit, content, *other_keys[:1]]
                database.executemany(
                    "INSERT OR IGNORE INTO claims VALUES (?, ?)", [(key, owner) for key in keys]
                )
                if rivals:
                    yield unit

    def _read(self, database: sqlite3.Connection) -> dict[str, Spending]:
        budgets = _read(database, self.home)
        own = budgets.get(self.plan.name)
        if own is None or own.releases < self._releases:
            raise _behind(self.home, self.plan.name, self._releases)
        return budgets

    def _after_one_more(self, old: Spending) -> Spending | None:
        limits = replace(old, epsilon=self.plan.epsilon, delta=self.plan.delta)
        paid = replace(limits, releases=old.releases + 1)
        if paid.spent() <= paid.epsilon:
            return paid
        if not self._has_warned:
            log.warning(
                "warning: publishing nothing more from the privacy budget %s, which has spent "
                "ε = %.2f of %g. Raise --epsilon, or give records that are new a --budget",
                *(old.name, limits.spent(), limits.epsilon),
            )
        self._has_warned = True
        return None


def spendings(home: Path) -> list[Spending]:
    if not (store.file_in(home).exists() or _copy_file(home).exists()):
        return []
    with store.transaction(home, "budgets") as database:
        return list(_read(database, home).values())


def restore_counts(home: Path) -> None:
    """From the journal's copy. Which records each budget had is lost with the file."""
    with store.transaction(home, "budgets") as database:
        stored = _stored(database)
        for one in _copied(home):
            if one.name not in stored or stored[one.name].releases < one.releases:
                _write(database, one)


def _read(database: sqlite3.Connection, home: Path) -> dict[str, Spending]:
    stored = _stored(database)
    for one in _copied(home):
        if one.name not in stored or stored[one.name].releases < one.releases:
            raise _behind(home, one.name, one.releases)
    return stored


def _stored(database: sqlite3.Connection) -> dict[str, Spending]:
    rows = database.execute("SELECT * FROM budgets ORDER BY name")
    return {
        name: Spending(
            name, unit, epsilon, delta, Mechanism(noise, rate), releases, unlisted, bool(apart)
        )
        for name, unit, epsilon, delta, noise, rate, releases, unlisted, apart in rows
    }


def _write(database: sqlite3.Connection, one: Spending) -> None:
    noise, rate = one.mechanism.noise_multiplier, one.mechanism.sampling_rate
    row = one.name, one.unit, one.epsilon, one.delta, noise, rate, one.releases, one.unlisted
    database.execute(
        "INSERT OR REPLACE INTO budgets VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", (*row, one.is_disjoint)
    )


def _copy_file(home: Path) -> Path:
    return home / "journal" / "budgets.json"


def _copied(home: Path) -> tuple[Spending, ...]:
    return Copy.load(_copy_file(home)).budgets if _copy_file(home).exists() else ()


def _behind(home: Path, name: str, releases: int) -> Rejected:
    return Rejected(
        Reason.BAD_FILE,
        f"{store.file_in(home)} is lost or is an older copy: the privacy budget {name} has made "
        f"{releases} releases. Restore the newest file, or run with --accept-uncounted to go on "
        "from the journal's counts",
    )


def _each(unit: str) -> str:
    return f"each value of {unit!r}" if unit else "each record"
