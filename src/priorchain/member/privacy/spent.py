"""What a home has spent of its privacy budgets, and what that means."""

import os
from dataclasses import dataclass

from priorchain.disk.home import home_folder
from priorchain.member.privacy.budgets import Spending, spendings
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
    unlisted: int  # releases from before the home listed what it published
    is_disjoint: bool  # as a classifier's: each unit is in one release, however often that is sent

    @property
    def whom(self) -> str:
        return f"all the records of one {self.unit!r}" if self.unit else "one record"

    @property
    def in_practice(self) -> str:
        return (
            f"Under {self.name}, someone who has {self.whom}, knows everything else, and starts at "
            "even odds can tell whether that was used in at most "
            f"{best_guess(self.spent, self.delta):.2%} of tries."
        )

    @property
    def meaning(self) -> str:
        what = "ballots" if self.name.endswith("/validator") else "priors"
        use = f"{self.releases} {what}. There is room for {self.releases_left} more"
        if self.is_disjoint:
            use = f"each unit once. Stored releases: {self.releases}. Later rounds cost nothing"
        return (
            f"{self.name}: ε = {self.spent:.2f} of {self.epsilon:g} is spent, at δ = "
            f"{self.delta:g}, on {use}.\n{self.in_practice}"
        )


def privacy_spent(home: str | os.PathLike[str] | None = None) -> list[SpentBudget]:
    """Each budget of a home, as `priorchain privacy` shows it."""
    return [_describe(one) for one in spendings(home_folder(home))]


def _describe(one: Spending) -> SpentBudget:
    return SpentBudget(
        name=one.name,
        unit=one.unit or None,
        epsilon=one.epsilon,
        delta=one.delta,
        spent=one.spent(),
        releases=one.releases,
        releases_left=one.releases_left(),
        noise_multiplier=one.mechanism.noise_multiplier,
        sampling_rate=one.mechanism.sampling_rate,
        unlisted=one.unlisted,
        is_disjoint=one.is_disjoint,
    )
