"""The chain's rule: a weighted median of 1-bit priors, with a floor of a third of the stake.

A sign is −1, 0 or +1, so its median needs no sorting: it wins with more than half the weight.
`plain_median.py` is the definition to read first.
"""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from priorchain.priors.prior import Prior
from priorchain.priors.voting import reach
from priorchain_ledger import Reason, Rejected

_MIN_SPARE_BYTES = 1 << 19
# With a sign at more than one position in this many, bitmaps are quicker than lists.
_FEW_SIGNS = 32


@dataclass(frozen=True)
class _Bar:
    """To stand, a value's backers must together hold more than `limit`."""

    holdings: list[int]
    limit: int

    @property
    def fits_int64(self) -> bool:
        return max(sum(self.holdings), self.limit) < 2**63

    def implies(self, other: "_Bar") -> bool:
        """True if any backers who clear this bar must clear the other too, as is usual."""
        pairs = zip(self.holdings, other.holdings, strict=True)
        return all(theirs * (self.limit + 1) > ours * other.limit for ours, theirs in pairs if ours)


def aggregate_priors(
    priors: Sequence[Prior],
    weights: Iterable[int],
    *,
    stakes: Iterable[int] | None = None,
    seated: int | None = None,
) -> Prior:
    """The weighted median per position and per scale. An exact tie goes to the value nearer 0.

    With `stakes`, a sign or scale must also be backed by more than a third of `seated`, which
    defaults to their sum. A prior of zero weight backs nothing. Integers of any size are exact.
    """
    _check_shapes(priors)
    weights = _integers("weight", weights, len(priors))
    if not any(weights):
        raise _refuse("every weight is zero")
    bars = [_Bar(weights, sum(weights) // 2)]
    if stakes is not None:
        floor = _stake_floor(_integers("stake", stakes, len(priors)), weights, seated)
        bars += [] if bars[0].implies(floor) else [floor]
    elif seated is not None:
        raise _refuse("seated was given without stakes")
    scales, candidates = _scales(priors, bars), priors[0].candidates
    if _have_few_signs(priors) and all(bar.fits_int64 for bar in bars):
        return Prior.from_entries(_vote_on_entries(priors, bars), scales, candidates)
    return Prior.from_bitmaps(_vote_on_bitmaps(priors, bars), scales, candidates)


def _have_few_signs(priors: Sequence[Prior]) -> bool:
    signs, positions = sum(prior.nonzeros for prior in priors), len(priors) * priors[0].size
    return _FEW_SIGNS * signs <= positions and all(prior.is_sparse for prior in priors)


def _stake_floor(stakes: list[int], weights: list[int], seated: int | None) -> _Bar:
    seated = sum(stakes) if seated is None else operator.index(seated)
    if seated < sum(stakes):
        raise _refuse(f"the stakes add up to {sum(stakes)}, more than the {seated} seated")
    return _Bar([s if w else 0 for s, w in zip(stakes, weights, strict=True)], seated // 3)


# The kernels are imported where they are used, since Numba is slow to load.


def load_kernels() -> None:
    """Compile, or read from Numba's cache, what a first aggregate or certificate waits for."""
    from priorchain.priors.backing import Backing

    packed, sparse = (Prior.from_signs([[1] + [rest] * 63], [1]) for rest in (1, 0))
    for priors in ([packed], [sparse], [packed, sparse]):
        aggregate_priors(priors, [1] * len(priors))
    Backing(packed, 0).add([])


def _vote_on_bitmaps(priors: Sequence[Prior], bars: list[_Bar]) -> NDArray[np.uint8]:
    from priorchain.priors.bitsum import Election, winners, winners_both_ways
    from priorchain.priors.tally import as_bitmaps

    elections = [Election(bar.holdings, bar.limit) for bar in bars]
    if all(prior.nonzeros == prior.size and not prior.is_sparse for prior in priors):
        # Without zeros, whoever does not vote +1 votes −1.
        won = winners_both_ways([prior.bitmaps()[0] for prior in priors], elections)
        won[1, -1] &= 255 >> -priors[0].size % 8  # the padding is nobody's vote
        return won
    sparse = sum(prior.is_sparse for prior in priors)
    if not sparse:  # read where they lie, with both signs as one long bitmap
        return winners([prior.bitmaps().ravel() for prior in priors], elections).reshape(2, -1)
    won = np.empty((2, (priors[0].size + 7) // 8), np.uint8)
    step = max(_spare_bytes(priors) // (4 * sparse), 8_192)
    for start in range(0, won.shape[1], step):
        span = (start, min(start + step, won.shape[1]))
        slices = [
            as_bitmaps(prior.entries(), *span) if prior.is_sparse else prior.bitmaps(*span)
            for prior in priors
        ]
        for side in (0, 1):
            won[side, start : start + step] = winners([s[side] for s in slices], elections)
    return won


def _vote_on_entries(priors: Sequence[Prior], bars: list[_Bar]) -> NDArray[np.uint32]:
    from priorchain.priors.tally import winners

    return winners([prior.entries() for prior in priors], *_as_arrays(bars))


def _scales(priors: Sequence[Prior], bars: list[_Bar]) -> NDArray[np.int64]:
    """For each element, the largest scale whose backers, those at it or above, clear every bar."""
    from priorchain.priors.tally import reached

    if all(bar.fits_int64 for bar in bars):
        return reached([prior.scales for prior in priors], *_as_arrays(bars))
    by_element = np.array([prior.scales for prior in priors]).T.tolist()
    return np.array([min(reach(s, bar.holdings, bar.limit) for bar in bars) for s in by_element])


def _as_arrays(bars: list[_Bar]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    holdings, limits = [bar.holdings for bar in bars], [bar.limit for bar in bars]
    return np.array(holdings, np.int64), np.array(limits, np.int64)


def _spare_bytes(priors: Sequence[Prior]) -> int:
    """The working memory to aim for."""
    return max(sum(len(prior.data) for prior in priors) // 8, _MIN_SPARE_BYTES)


def _check_shapes(priors: Sequence[Prior]) -> None:
    if not priors:
        raise _refuse("there are no priors")
    for index, prior in enumerate(priors):
        if prior.shape != priors[0].shape:
            raise _refuse(f"prior {index} has shape {prior.shape}, not {priors[0].shape}")


def _integers(what: str, values: Iterable[int], count: int) -> list[int]:
    integers = []
    for index, value in enumerate(values):
        try:
            integers.append(operator.index(value))
        except TypeError:
            raise _refuse(f"{what} {index} is {value!r}, not an integer") from None
        if value < 0:
            raise _refuse(f"{what} {index} is negative: {value}")
    if len(integers) != count:
        raise _refuse(f"there are {len(integers)} {what}s for {count} priors")
    return integers


def _refuse(cause: str) -> Rejected:
    return Rejected(Reason.BAD_ARGUMENT, f"cannot aggregate: {cause}")
