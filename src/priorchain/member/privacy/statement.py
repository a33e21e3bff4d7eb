"""What a home has spent of its privacy budgets, and what that means."""

import os
from dataclasses import dataclass

from priorchain.disk.home import home_folder
from priorchain.member.privacy.budgets import Spending, budgets_file, spendings
from priorchain.member.privacy.mechanism import best_guess


@dataclass(frozen=True)
class SpentBudget:
    name: str
    unit: str | None  # the field that groups records, if each does not stand alone
    epsilon: float  # the limit
    delta: float
    spent: float
    releases: int
    releases_left: int
    noise_multiplier: float
    sampling_rate: float
    meaning: str


def privacy_spent(home: str | os.PathLike[str] | None = None) -> list[SpentBudget]:
    """Each budget of a home, as `priorchain privacy` shows it."""
    return [_describe(one) for one in spendings(budgets_file(home_folder(home)))]


def _describe(one: Spending) -> SpentBudget:
    spent, left = one.spent(), one.releases_left()
    what = "ballots" if one.name.endswith("/validator") else "priors"
    whom = f"all the records of one {one.unit!r}" if one.unit else "one record"
    meaning = (
        f"{one.name}: ε = {spent:.2f} of {one.epsilon:g} is spent, at δ = {one.delta:g}, on "
        f"{one.releases} {what}. There is room for {left} more.\nSomeone who has {whom}, knows "
        "everything else, and starts at even odds can tell whether you used that in at most "
        f"{best_guess(spent, one.delta):.2%} of tries."
    )
    return SpentBudget(
        name=one.name,
        unit=one.unit or None,
        epsilon=one.epsilon,
        delta=one.delta,
        spent=spent,
        releases=one.releases,
        releases_left=left,
        noise_multiplier=one.mechanism.noise_multiplier,
        sampling_rate=one.mechanism.sampling_rate,
        meaning=meaning,
    )
