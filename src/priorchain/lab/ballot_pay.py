"""Rules that would pay a validator only for a plausible ballot, tried on a trial's real ballots.

A rule is worth having if lazy ballots earn under a fifth of honest pay, while honest ones lose
under 5%. The lazy validator has read last round's ballots, so its numbers are of the right size.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Ballots = NDArray[np.float64]  # [validators, priors]
# How plausible a ballot is, given the other validators'.
Measure = Callable[[NDArray[np.float64], Ballots], float]

HONEST_SHARE, LAZY_SHARE = 0.95, 0.2
_DRAWS = 50


@dataclass(frozen=True)
class BallotRule:
    """Shares of rounds paid, at the strictest threshold that costs no honest validator 5%."""

    rule: str
    honest: float
    constant: float
    random: float

    @property
    def works(self) -> bool:
        return max(self.constant, self.random) < LAZY_SHARE * self.honest


def _correlation(one: NDArray[np.float64], other: NDArray[np.float64]) -> float:
    return float(np.corrcoef(one, other)[0, 1]) if one.std() and other.std() else -np.inf


def _nearness(ballot: NDArray[np.float64], others: Ballots) -> float:
    distance = np.abs(ballot - np.median(others, axis=0)).mean()
    return -float(distance / max(np.abs(others).mean(), 1))


MEASURES: dict[str, Measure] = {
    "near the others' median": _nearness,
    "correlated with the others' median": lambda b, o: _correlation(b, np.median(o, axis=0)),
    "correlated with any other ballot": lambda b, o: max(_correlation(b, one) for one in o),
}


def try_rules(rounds: Sequence[Ballots], chance: np.random.Generator) -> list[BallotRule]:
    return [_try(name, measure, rounds, chance) for name, measure in MEASURES.items()]


def _try(
    name: str, measure: Measure, rounds: Sequence[Ballots], chance: np.random.Generator
) -> BallotRule:
    honest, constant, random = [], [], []
    for last, now in pairwise(rounds):
        against = [np.delete(now, seat, axis=0) for seat in range(len(now))]
        honest.append([measure(own, others) for own, others in zip(now, against, strict=True)])
        for others in against:
            constant.append(measure(np.full(now.shape[1], np.median(last)), others))
            guesses = chance.choice(last.ravel(), (_DRAWS, now.shape[1]))
            random += [measure(guess, others) for guess in guesses]
    least = np.quantile(honest, 1 - HONEST_SHARE, axis=0, method="lower").min()
    worst_paid = (np.array(honest) >= least).mean(axis=0).min()
    lazy = (float(np.mean(np.array(values) >= least)) for values in (constant, random))
    return BallotRule(name, float(worst_paid), *lazy)
