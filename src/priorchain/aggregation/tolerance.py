"""How many attackers a rule is asked to withstand, and what happens when it cannot."""

import math
import sys
import warnings
from dataclasses import dataclass
from itertools import takewhile
from numbers import Integral
from traceback import walk_stack


class RobustnessWarning(UserWarning):
    """A rule could not be applied as it was asked to be."""


@dataclass(frozen=True)
class Tolerance:
    """A rule that withstands f attackers among n ≥ per_attacker × f + spare workers."""

    per_attacker: int
    spare: int
    least: int = 0  # with a smaller f, the rule would be the plain mean

    def most(self, workers: int) -> int:
        return (workers - self.spare) // self.per_attacker

    def check(self, rule: str, f: int, workers: int) -> None:
        if not isinstance(f, Integral) or f < 0:
            raise ValueError(f"f must be a whole number, zero or more, not {f!r}")
        if f and f > self.most(workers) and workers > 1:
            needed = self.per_attacker * f + self.spare
            most = self.most(workers)
            raise ValueError(
                f"{rule} needs {needed} workers to withstand f = {f}, and has {workers}: "
                + (f"it can withstand f = {most}" if most > 0 else "use the median")
            )


def default_f(workers: int, trim_ratio: float) -> int:
    if not 0 <= trim_ratio < 0.5:
        raise ValueError(f"trim_ratio must be at least 0 and below 0.5, not {trim_ratio!r}")
    return math.floor(workers * trim_ratio)


def warn(message: str) -> None:
    # Point at the caller's line, however many of this package's frames lie between.
    inside = takewhile(
        lambda f: f[0].f_globals.get("__package__") == __package__, walk_stack(sys._getframe())
    )
    warnings.warn(message, RobustnessWarning, stacklevel=1 + len(list(inside)))
