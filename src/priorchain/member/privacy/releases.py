"""A classifier's stored releases: the only way from its records to anything that is published.

1. `label_sums.py` adds up, for each unit, a matrix of length at most 1.
2. `_release` adds Gaussian noise to that sum, and stores it before anything can use it. It marks
   the units, and no later release reads them. So releases cost no more together than each does.
3. The first release is made whatever the records hold. A later one waits for enough new units, and
   to wake at an exact count would reveal that count. So `_are_enough` is the sparse vector
   technique (Lyu, Su and Li 2017, arXiv 1603.01699). It is asked by the clock, and never because
   the records changed, and each unit counts towards one release only. The unit pays a quarter of
   its ε for that, and the rest for the noise of its release.
"""

import json
import logging
import math
import sqlite3
import time
from collections.abc import Callable

import numpy as np

from priorchain.member.privacy import store
from priorchain.member.privacy.budgets import Budget
from priorchain.member.privacy.counting import require_small_delta
from priorchain.member.privacy.label_sums import Featurise, LabelledUnits, Matrix, Release
from priorchain.member.privacy.mechanism import Mechanism, calibrate, laplace
from priorchain.member.progress import Progress
from priorchain_ledger import Reason, Rejected

log = logging.getLogger(__name__)

LOOK_SECONDS = 10.0
_WAITING_SHARE = 0.25  # of ε
_THRESHOLD = 8  # in scales of the count's noise: 21 units at ε = 3
_GROWTH = 1.2  # with the logarithm of the looks so far, or noise alone would pass it in the end


class Releases:
    """One member's, in one schema and in those that continue it."""

    def __init__(
        self,
        budget: Budget,
        labels: tuple[str, ...],
        features: int,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._budget, self._plan, self._clock = budget, budget.plan, clock
        self._labels, self._features = labels, features
        self._waiting = LabelledUnits([])
        self._counted: tuple[int, int] | None = None  # a release's number, and the units for it
        self._looked_at = -math.inf
        self._stored: list[Release] = []

    def take_up(
        self, units: LabelledUnits, featurise: Featurise, progress: Progress, *, is_start: bool
    ) -> None:
        """Encode those that no release has had, to wait for the next. It spends nothing."""
        require_small_delta(units.count, self._plan.delta, is_start=is_start)
        with store.transaction(self._budget.home, "releases", "arrivals") as database:
            released, is_first = self._leave_out_released(database, units), not self._read(database)
        if taken := units.leave_out(self._budget.claim(units.claims(), is_a_trial=True)):
            cause = f"left out {taken} records or units that another privacy budget has"
            if is_start and is_first and not units.count:
                advice = (
                    "to use them again at no cost, continue their schema with `schema create "
                    "--from`"
                )
                raise Rejected(Reason.BAD_FILE, f"{cause}, and that is all: {advice}")
            log.warning("warning: %s", cause)
        if not is_first:
            log.info(
                "%d privacy units are in a stored release, and %d are new. New ones are released "
                "once there are about %d, or at once under a new --budget",
                *(released, units.count, _THRESHOLD * self._scale),
            )
        units.encode(featurise, progress)
        self._waiting, self._counted = units, None

    def forget_waiting(self) -> None:
        self._waiting, self._counted = LabelledUnits([]), None

    def current(self) -> list[Release]:
        """All of them, after making any that is due."""
        if not 0 <= self._clock() - self._looked_at < LOOK_SECONDS:
            self._looked_at = self._clock()
            self._look()
        return self._stored

    def _look(self) -> None:
        with store.transaction(self._budget.home, "budgets", "releases") as database:
            self._stored, is_new = self._read(database), self._budget.is_new(database)
        number = len(self._stored) + 1
        # To name a new budget is to ask for a release now.
        if not self._stored or is_new or self._are_enough(number):
            self._release(number)

    @property
    def _scale(self) -> float:
        """Of the Laplace noise on the threshold and on each count, which share that part of ε."""
        return 2 / (_WAITING_SHARE * self._plan.epsilon)

    def _are_enough(self, number: int) -> bool:
        if self._counted is None or self._counted[0] != number:
            self._counted = number, self._count_towards(number)
        with store.transaction(self._budget.home, "releases") as database:
            query = "SELECT time, threshold_noise FROM releases WHERE series = ? AND number = ?"
            since, noise = database.execute(query, (self._plan.series, number - 1)).fetchone()
        looks = max(self._clock() - since, 0) / LOOK_SECONDS
        threshold = self._scale * (_THRESHOLD + _GROWTH * math.log1p(looks)) + noise
        return bool(self._counted[1] + laplace(self._scale) >= threshold)

    def _count_towards(self, number: int) -> int:
        """The waiting units, but for any that counted towards an earlier release."""
        series = self._plan.series
        with store.transaction(self._budget.home, "arrivals") as database:
            self._leave_out_released(database, self._waiting)
            arriving = ((series, key, number) for key in self._waiting.keys())  # noqa: SIM118
            database.executemany("INSERT OR IGNORE INTO arrivals VALUES (?, ?, ?, 0)", arriving)
            query = "SELECT count(*) FROM arrivals WHERE (series, key, counted_for) = (?, ?, ?)"
            found = (database.execute(query, (series, key, number)) for key in self._waiting.keys())  # noqa: SIM118
            return sum(one.fetchone()[0] for one in found)

    def _release(self, number: int) -> None:
        units, series = self._waiting, self._plan.series
        epsilon = self._plan.epsilon * (1 if number == 1 else 1 - _WAITING_SHARE)
        units.leave_out(self._budget.claim(units.claims()))
        with store.transaction(self._budget.home, "budgets", "releases", "arrivals") as database:
            if len(self._read(database)) < number:  # or else another process has just made it
                self._leave_out_released(database, units)
                mechanism = calibrate(epsilon, self._plan.delta, releases=1, sampling_rate=1)
                exact = units.exact_sums(len(self._labels), self._features)
                noisy = self._with_noise(exact, mechanism).astype("<f4").tobytes()
                row = series, number, json.dumps(self._labels), mechanism.noise_multiplier, noisy
                database.execute(
                    "INSERT INTO releases VALUES (?, ?, ?, ?, ?, ?, ?)",
                    (*row, self._clock(), laplace(self._scale)),
                )
                marks = ((series, key, number) for key in units.keys())  # noqa: SIM118
                database.executemany("INSERT OR REPLACE INTO arrivals VALUES (?, ?, ?, 1)", marks)
                self._budget.pay_for_new_units(database)
                log.info("Stored release %d, of %d privacy units", number, units.count)
            self._stored = self._read(database)
        self._budget.keep_copy()

    def _with_noise(self, exact: Matrix, mechanism: Mechanism) -> Matrix:
        return exact + mechanism.noise(exact.size).reshape(exact.shape)

    def _leave_out_released(self, database: sqlite3.Connection, units: LabelledUnits) -> int:
        query = "SELECT key FROM arrivals WHERE series = ? AND is_released"
        return units.leave_out(key for (key,) in database.execute(query, (self._plan.series,)))

    def _read(self, database: sqlite3.Connection) -> list[Release]:
        query = "SELECT labels, sums, deviation FROM releases WHERE series = ? ORDER BY number"
        return [
            Release(
                labels=tuple(json.loads(labels)),
                sums=np.frombuffer(sums, "<f4").astype(float).reshape(-1, self._features + 1),
                deviation=deviation,
            )
            for labels, sums, deviation in database.execute(query, (self._plan.series,))
        ]
