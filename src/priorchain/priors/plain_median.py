"""The chain's rule, written to be read. `median.py` gives the same result, far faster.

A test compares the two. Nodes never run this one.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from priorchain.priors.prior import Prior


def weighted_median(values: Sequence[int], weights: Sequence[int]) -> int:
    """Of all the values from the lower median to the upper one, the nearest to 0."""
    pairs, total = sorted(zip(values, weights, strict=True)), sum(weights)
    lower = next(v for v, _ in pairs if 2 * sum(w for u, w in pairs if u <= v) >= total)
    upper = next(v for v, _ in pairs[::-1] if 2 * sum(w for u, w in pairs if u >= v) >= total)
    return sorted([lower, 0, upper])[1]


def aggregate_priors(
    priors: Sequence[Prior], weights: Sequence[int], stakes: Sequence[int], seated: int
) -> Prior:
    """Each sign and scale is a weighted median, and needs over a third of the seated stake."""
    # A prior that failed the gate has no weight, and its stake backs nothing.
    backing = [stake if weight else 0 for stake, weight in zip(stakes, weights, strict=True)]

    def is_backed(supporters: list[bool]) -> bool:
        return 3 * sum(compress(backing, supporters)) > seated

    def sign(votes: list[int]) -> int:
        median = weighted_median(votes, weights)
        return median if is_backed([vote == median for vote in votes]) else 0

    def scale(votes: list[int]) -> int:
        backed = [value for value in votes if is_backed([vote >= value for vote in votes])]
        return min(weighted_median(votes, weights), max(backed, default=0))

    by_position = np.array([prior.signs().ravel() for prior in priors]).T.tolist()
    by_element = np.array([prior.scales for prior in priors]).T.tolist()
    signs = np.reshape([sign(votes) for votes in by_position], priors[0].shape)
    return Prior.from_signs(signs, [scale(votes) for votes in by_element])
