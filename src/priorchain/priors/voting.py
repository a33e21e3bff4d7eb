"""The arithmetic of a round, on plain integers. Gains are in micro-nats per token."""

from collections.abc import Sequence

MICRO = 1_000_000  # micro-nats in a nat

# The strengths at which an aggregate is appraised, in quarters.
STRENGTHS = (1, 2, 4, 6, 8, 12, 16)

QUALITY_UNIT = 1000
_HALF_QUALITY_GAIN = 20_000  # the gain that takes quality halfway from 0.5 to 1


def quality(gain: int) -> int:
    """In thousandths: 500 for no gain, approaching 1000 for a large one and 0 for a large loss."""
    return 500 + 500 * gain // (abs(gain) + _HALF_QUALITY_GAIN)


def has_quorum(*, acted: int, seated: int) -> bool:
    return 3 * acted >= 2 * seated


def reach(values: Sequence[int], weights: Sequence[int], more_than: int) -> int:
    """The largest v > 0 whose backers, those at v or above, weigh `more_than`; otherwise 0."""
    backing = 0
    for value, weight in sorted(zip(values, weights, strict=True), reverse=True):
        backing += weight
        if backing > more_than:
            return max(value, 0)
    return 0


def weighted_median(values: Sequence[int], weights: Sequence[int]) -> int:
    """The value that a strict majority reaches, so an exact tie falls towards 0."""
    half = sum(weights) // 2
    return reach(values, weights, half) or -reach([-v for v in values], weights, half)


def median_gains(ballots: Sequence[Sequence[int]], stakes: Sequence[int]) -> list[int]:
    return [weighted_median(column, stakes) for column in zip(*ballots, strict=True)]


def best_strength(gains: Sequence[int]) -> tuple[int, int]:
    """The strength with the best of the appraised gains, the weakest on a tie; and that gain."""
    best = max(gains)
    return STRENGTHS[gains.index(best)], best
