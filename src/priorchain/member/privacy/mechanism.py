"""The subsampled Gaussian mechanism of DP-SGD (Abadi et al. 2016, arXiv 1607.00133).

One release samples each privacy unit independently, adds up a vector of length at most 1 for each,
and adds Gaussian noise. Two data sets are neighbours if one has a unit more than the other.
"""

import math
import os
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

_LEAST_NOISE, _MOST_NOISE = 0.2, 10_000.0
# The accountant rounds privacy losses up to a grid of this spacing, so its ε is an upper bound.
_GRID = 1e-3


@dataclass(frozen=True)
class Mechanism:
    noise_multiplier: float
    sampling_rate: float

    @cache  # noqa: B019 (a process has only a few)
    def epsilon(self, releases: int, delta: float) -> float:
        """For all of those releases together, by privacy loss distributions."""
        import dp_accounting as dp  # slow to load

        if not releases:
            return 0.0
        if self.sampling_rate == 1:  # Gaussians compose to a Gaussian, whose ε is known exactly
            return float(
                dp.get_epsilon_gaussian(self.noise_multiplier / math.sqrt(releases), delta)
            )
        noisy = dp.GaussianDpEvent(self.noise_multiplier)
        accountant = dp.pld.PLDAccountant(value_discretization_interval=_GRID)
        accountant.compose(dp.PoissonSampledDpEvent(self.sampling_rate, noisy), releases)
        return float(accountant.get_epsilon(delta))

    def samples(self) -> bool:
        """Whether the next unit takes part. Nobody may learn or predict this."""
        return bool(_uniform(1)[0] < self.sampling_rate)

    def noise(self, size: int) -> NDArray[np.float64]:
        from scipy.special import ndtri

        return np.asarray(self.noise_multiplier * ndtri(_uniform(size)))


@cache
def calibrate(epsilon: float, delta: float, releases: int, sampling_rate: float) -> Mechanism:
    """The least noise, to 0.1%, with which that many releases stay within (ε, δ)."""
    low, high = _LEAST_NOISE, _MOST_NOISE
    while high > 1.001 * low:
        middle = math.sqrt(low * high)
        is_enough = Mechanism(middle, sampling_rate).epsilon(releases, delta) <= epsilon
        low, high = (low, middle) if is_enough else (middle, high)
    return Mechanism(high, sampling_rate)


def clipped(vector: NDArray[np.floating], length: float) -> NDArray[np.float64]:
    """In units of `length`, and no longer than 1 whatever the vector holds."""
    norm = float(np.linalg.norm(exact := vector.astype(np.float64, copy=False)))
    return exact / max(norm, length) if math.isfinite(norm) else np.zeros_like(exact)


def laplace(scale: float) -> float:
    (even,) = _uniform(1) - 0.5
    return -scale * math.copysign(math.log1p(-2 * abs(even)), even)


def best_guess(epsilon: float, delta: float) -> float:
    """The most often that anyone can tell whether a unit was used, if it is a coin's toss."""
    return delta + (1 - delta) / (1 + math.exp(-epsilon))


def _uniform(size: int) -> NDArray[np.float64]:
    """From the system's cryptographic source. The values are never 0 or 1."""
    bits = np.frombuffer(os.urandom(8 * size), np.uint64) >> np.uint64(12)
    return (bits + 0.5) / 2**52
