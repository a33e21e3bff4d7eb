"""The chain's rule: a weighted median of 1-bit priors, with a floor of a third of the stake.

A sign is −1, 0 or +1, so its median needs no sorting: it wins with more than half the weight.
"""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from priorchain.priors.prior import Prior
from priorchain.priors.voting import reach
from priorchain_ledger import Reason, Rejected


@dataclass(frozen=True)
class _Bar:
    """To stand, a value's backers must together hold more than `limit`."""

    holdings: list[int]
    limit: int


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
        bars.append(_stake_floor(_integers("stake", stakes, len(priors)), weights, seated))
    elif seated is not None:
        raise _refuse("seated was given without stakes")
    return Prior.from_signs(_signs(priors, bars), _scales(priors, bars))


def _stake_floor(stakes: list[int], weights: list[int], seated: int | None) -> _Bar:
    seated = sum(stakes) if seated is None else operator.index(seated)
    if seated < sum(stakes):
        raise _refuse(f"the stakes add up to {sum(stakes)}, more than the {seated} seated")
    return _Bar([s if w else 0 for s, w in zip(stakes, weights, strict=True)], seated // 3)


def _signs(priors: Sequence[Prior], bars: list[_Bar]) -> NDArray[np.int8]:
    # One tally per bar, of shape [2, positions]: the backing of +1, and of −1.
    tallies = [
        np.zeros((2, priors[0].size), np.int64 if sum(bar.holdings) < 2**63 else object)
        for bar in bars
    ]
    for index, prior in enumerate(priors):
        for side, where in enumerate(prior.positions()):
            for tally, bar in zip(tallies, bars, strict=True):
                tally[side, where] += bar.holdings[index]
    cleared = [tally > bar.limit for tally, bar in zip(tallies, bars, strict=True)]
    plus, minus = np.logical_and.reduce(cleared).astype(np.int8)
    signs: NDArray[np.int8] = plus - minus
    return signs.reshape(priors[0].shape)


def _scales(priors: Sequence[Prior], bars: list[_Bar]) -> list[int]:
    by_element = np.stack([prior.scales for prior in priors], axis=1).tolist()
    return [min(reach(scales, bar.holdings, bar.limit) for bar in bars) for scales in by_element]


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
