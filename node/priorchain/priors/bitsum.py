"""Weighted votes over bitmaps: which bits are set by voters who weigh more than a limit?

The votes are added as a circuit would add them, with one bitmap for each binary digit of the sum.
That costs a full adder for every 1 digit in every weight, so the weights are first rounded to a few
digits. The rounding error is known exactly, which settles nearly every bit. The rest are recounted
one by one. All of it is integer arithmetic, so every machine gets the same answer.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import njit
from numpy.typing import NDArray

from priorchain.priors.simd import BYTES, both, differ, either, load, load_one, prefetch, store

Bitmap = NDArray[np.uint8]
Integers = NDArray[np.int64]

_TILE = 2_048  # bytes of each bitmap at a time
_MEAN_ROUNDED_WEIGHTS = (8, 512)  # a coarse pass, and a finer one where that leaves too much
_WORTH_A_PASS = 128  # doubtful bytes in a tile; fewer are quicker to recount
_WORTH_A_THREAD = 16 * _TILE
_LIMB_BITS = 40  # leaves room in an int64 to add up millions of voters

# The tiles in the kernel's scratch space.
_ZEROS, _DOUBTFUL, _DIGITS, _CARRIES = 0, 1, 2, 34


class Election:
    def __init__(self, weights: Sequence[int], limit: int) -> None:
        self.voters = len(weights)
        passes = [_round(weights, limit, mean) for mean in _MEAN_ROUNDED_WEIGHTS]
        self._rounded, self._bounds = (
            np.array(part, np.int64) for part in zip(*passes, strict=True)
        )
        numbers = [*weights, limit + 1]
        shifts = range(0, max(numbers).bit_length(), _LIMB_BITS)
        mask = (1 << _LIMB_BITS) - 1
        self._limbs = np.array(
            [[number >> shift & mask for number in numbers] for shift in shifts], np.int64
        )

    def keep_winners(self, rows: Integers, standing: Bitmap) -> None:
        scratch = np.zeros((_CARRIES + len(rows) + 2) * _TILE, np.uint8)
        queue = np.zeros(2 * len(rows) + 8, np.int64)
        _keep_winners(rows, standing, self._rounded, self._bounds, self._limbs, scratch, queue)


def winners(votes: Sequence[Bitmap], elections: Sequence[Election]) -> Bitmap:
    """The bits that win every election, given one bitmap for each voter."""
    length = len(votes[0])
    if length < _TILE:
        padded = np.zeros((len(votes), _TILE), np.uint8)
        padded[:, :length] = votes
        return winners(list(padded), elections)[:length]
    # The kernel reads by address, so these checks are all that keeps it inside the bitmaps.
    layouts = {(vote.shape, vote.strides) for vote in votes}
    if layouts != {((length,), (1,))} or any(e.voters != len(votes) for e in elections):
        raise ValueError("expected a contiguous bitmap of the same length from each voter")
    rows = np.array([vote.ctypes.data for vote in votes], np.int64)
    standing = np.full(length, 255, np.uint8)

    def count(start: int, stop: int) -> None:
        for election in elections:
            election.keep_winners(rows + start, standing[start:stop])

    if length < _WORTH_A_THREAD:
        count(0, length)
        return standing
    with ThreadPoolExecutor(1) as helper:
        second_half = helper.submit(count, length // 2, length)
        count(0, length // 2)
        second_half.result()
    return standing


def _round(weights: Sequence[int], limit: int, mean: int) -> tuple[list[int], list[int]]:
    """The weights scaled to a small mean, and the sums above which a bit must win and may win."""
    total, scale = sum(weights) or 1, mean * len(weights)
    rounded = [(2 * scale * weight + total) // (2 * total) for weight in weights]
    # For any voters: scale × their weight = total × their rounded weight + their errors.
    errors = [scale * w - total * r for w, r in zip(weights, rounded, strict=True)]
    extremes = sum(e for e in errors if e < 0), sum(e for e in errors if e > 0)
    return rounded, [min((scale * limit - error) // total, sum(rounded)) for error in extremes]


@njit(cache=True, nogil=True)
def _keep_winners(
    rows: Integers,
    standing: Bitmap,
    rounded: Integers,
    bounds: Integers,
    limbs: Integers,
    scratch: Bitmap,
    queue: Integers,
) -> None:
    base = np.int64(scratch.ctypes.data)
    for nominal in range(0, len(standing), _TILE):
        # The last tile overlaps the one before. Counting a bit again changes nothing.
        start = min(nominal, len(standing) - _TILE)
        won = np.int64(standing.ctypes.data) + start
        for byte in range(0, _TILE, BYTES):
            store(base + _DOUBTFUL * _TILE + byte, load(won + byte, scratch))
            store(won + byte, load(base + _ZEROS * _TILE, scratch))
        for attempt in range(len(rounded)):
            left = 0
            for byte in range(_TILE):
                left += load_one(base + _DOUBTFUL * _TILE + byte, scratch) != 0
            if left < _WORTH_A_PASS:
                break
            digits = _add_up(rows, start, rounded[attempt], scratch, queue)
            _settle(won, digits, bounds[attempt, 0], bounds[attempt, 1], scratch)
        for byte in range(_TILE):
            doubtful = load_one(base + _DOUBTFUL * _TILE + byte, scratch)
            for bit in range(8 if doubtful else 0):
                if doubtful >> bit & 1 and _wins(rows, start + byte, bit, limbs, scratch):
                    standing[start + byte] |= 1 << bit


@njit(nogil=True)
def _add_up(rows: Integers, start: int, weights: Integers, scratch: Bitmap, queue: Integers) -> int:
    """Each digit of the sum adds, two at a time, the carries from the digit below and the votes
    whose weight has that digit. Returns how many digits there are."""
    base, total, digit, carries = np.int64(scratch.ctypes.data), 0, 0, 0
    for weight in weights:
        total += weight
    while total >> digit:
        for count in range(carries):
            queue[count] = base + (_CARRIES + count) * _TILE
        count = carries
        for voter in range(len(rows)):
            queue[count] = rows[voter] + start
            count += weights[voter] >> digit & 1
        queue[count] = queue[count + 1] = base + _ZEROS * _TILE
        # Each carry out goes where a carry in has already been read.
        sums, carries = base + (_DIGITS + digit) * _TILE, max((count + 1) // 2, 1)
        for pair in range(carries):
            so_far = sums if pair else base + _ZEROS * _TILE
            first, second, carry = (
                queue[2 * pair],
                queue[2 * pair + 1],
                base + (_CARRIES + pair) * _TILE,
            )
            for byte in range(0, _TILE, BYTES):
                prefetch(queue[2 * pair + 2] + byte)
                prefetch(queue[2 * pair + 3] + byte)
                a, b, c = (
                    load(first + byte, scratch),
                    load(second + byte, scratch),
                    load(so_far + byte, scratch),
                )
                odd = differ(a, b)
                store(sums + byte, differ(odd, c))
                store(carry + byte, either(both(a, b), both(odd, c)))
        digit += 1
    return digit


@njit(nogil=True)
def _settle(
    won: np.int64, digits: int, sure_above: int, possible_above: int, scratch: Bitmap
) -> None:
    """Compare each doubtful bit's sum with both bounds. A higher digit overrules the lower ones."""
    base = np.int64(scratch.ctypes.data)
    for byte in range(0, _TILE, BYTES):
        doubtful, zeros = (
            load(base + _DOUBTFUL * _TILE + byte, scratch),
            load(base + _ZEROS * _TILE, scratch),
        )
        sure = possible = zeros
        for digit in range(digits):
            found = load(base + (_DIGITS + digit) * _TILE + byte, scratch)
            sure = both(sure, found) if sure_above >> digit & 1 else either(sure, found)
            possible = (
                both(possible, found) if possible_above >> digit & 1 else either(possible, found)
            )
        sure = both(sure, doubtful)
        possible = both(possible, doubtful) if possible_above >= 0 else doubtful
        store(won + byte, either(load(won + byte, scratch), sure))
        store(base + _DOUBTFUL * _TILE + byte, differ(possible, sure))


@njit(nogil=True)
def _wins(rows: Integers, byte: int, bit: int, limbs: Integers, like: Bitmap) -> bool:
    """Long subtraction of the limit + 1, which is the last column, from the backers' weight."""
    borrow = 0
    for limb in range(len(limbs)):
        excess = borrow - limbs[limb, len(rows)]
        for voter in range(len(rows)):
            excess += limbs[limb, voter] * (np.int64(load_one(rows[voter] + byte, like)) >> bit & 1)
        borrow = excess >> _LIMB_BITS
    return borrow >= 0
