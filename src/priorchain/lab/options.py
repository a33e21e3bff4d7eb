"""The lab's options. Importing them loads no torch."""

from pathlib import Path
from typing import Literal

from priorchain.member.options import option
from priorchain.simulation.choosing import SimulationOptions


class LabOptions(SimulationOptions):
    preset: Literal["quick", "full"] = option("How many scenarios, seeds and shares.", "quick")
    out: Path = option("A folder for the table, JSON and plots.", Path("lab"))
    force: bool = option("Replace earlier results.", False)
    only: list[str] | None = option("Run just this scenario. May be repeated.")
    seed: list[int] | None = option("From 0 up. May be repeated.")
    rounds: int | None = option("Of each trial.", ge=1, le=100)
    tokens: int | None = option("For each participant.", ge=300)
    corpus: Path | None = option("A folder of text; by default Python's standard library.")
    foreign: Path | None = option("Text from another domain, for the honest stranger.")
    epsilon: float | None = option(
        "Audit the privacy of a classifier or an adapter at this ε, and no more.", ge=0.1, le=50
    )
    accounts: bool = option(
        "Study a classifier's or an adapter's accountability: --only takes pay, "
        "private-pay, blame.",
        False,
    )
    canaries: int | None = option("By default 1,000.", ge=20, le=10_000)
