"""The stake and weight behind each of an aggregate's signs, and the part that a coalition owns.

Eight seats can back a sign in 256 ways. So each sign takes one look into a table of sums for every
eight seats, and goes seat by seat only once, where the coalition's stake runs out.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from priorchain.priors.prior import Prior
from priorchain.priors.simd import kernel

Bitmaps = NDArray[np.uint8]
Integers = NDArray[np.int64]

SEATS_AT_ONCE = 8
_BITS = np.arange(256)[:, None] >> np.arange(8) & 1  # [byte, bit]
_SPREAD = _BITS @ (1 << 8 * np.arange(8))  # a byte's bits, each in a byte of its own


class Backing:
    def __init__(self, aggregate: Prior, coalition: int) -> None:
        self._signs, self._coalition = aggregate.bitmaps(), coalition
        self._sums = np.zeros((3, aggregate.nonzeros), np.int64)
        self.stake, self.weight, self.owned_weight = self._sums

    def add(self, seats: Sequence[tuple[Prior, int, int]]) -> None:
        """The next seats in the order that the coalition buys them: prior, stake and quality."""
        agrees = np.zeros((SEATS_AT_ONCE, self._signs.shape[1]), np.uint8)
        stakes, qualities = np.zeros((2, SEATS_AT_ONCE), np.int64)
        for seat, (prior, stake, quality) in enumerate(seats):
            agrees[seat] = np.bitwise_or.reduce(prior.bitmaps() & self._signs)
            stakes[seat], qualities[seat] = stake, quality
        tables = _BITS @ stakes, _BITS @ (stakes * qualities)
        is_sign = self._signs[0] | self._signs[1]
        _add(is_sign, agrees, qualities, *tables, self._coalition, self._sums)


@kernel()
def _add(
    is_sign: Bitmaps,
    agrees: Bitmaps,
    qualities: Integers,
    stake_of: Integers,
    weight_of: Integers,
    coalition: int,
    sums: Integers,
) -> None:
    """A set of backers is a byte, with a bit for each seat."""
    stake, weight, owned_weight, sign = sums[0], sums[1], sums[2], np.uint64(0)
    for byte in range(len(is_sign)):
        if not is_sign[byte]:
            continue
        sets = 0
        for seat in range(SEATS_AT_ONCE):
            sets |= _SPREAD[agrees[seat, byte]] << seat
        for bit in range(8):
            if not is_sign[byte] >> bit & 1:
                continue
            backers, budget = sets >> 8 * bit & 255, coalition - stake[sign]
            if budget >= stake_of[backers]:
                owned_weight[sign] += weight_of[backers]
            elif budget > 0:
                for seat in range(SEATS_AT_ONCE):
                    bought = min(budget, stake_of[backers & 1 << seat])
                    owned_weight[sign] += bought * qualities[seat]
                    budget -= bought
            stake[sign] += stake_of[backers]
            weight[sign] += weight_of[backers]
            sign += np.uint64(1)
