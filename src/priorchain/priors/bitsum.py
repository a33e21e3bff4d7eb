"""Weighted votes over bitmaps: which bits are set by priors that weigh more than a limit?

The votes are added as a circuit would add them, with one bitmap for each binary digit of the sum.
That costs a full adder for every 1 digit in every weight, so the weights are first rounded to a few
digits. The rounding error is known exactly, which settles nearly every bit. A few bits left in
doubt are recounted one by one, and many get another pass with more digits, at last with all of
them. All of it is integer arithmetic, so every machine gets the same answer.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from priorchain.priors.simd import (
    BYTES,
    both,
    count_bits,
    differ,
    either,
    kernel,
    load,
    load_one,
    prefetch,
    store,
)

Bitmap = NDArray[np.uint8]
Integers = NDArray[np.int64]

_TILE = 2_048  # bytes of each bitmap at a time
_SPAN = 16 * _TILE  # small enough to stay in the cache from one election to the next
_MEAN_ROUNDED_WEIGHTS = (8, 4_096)
_WORTH_A_PASS = 256  # doubtful bits in a tile; fewer are quicker to recount

# Tiles in the kernel's scratch space. Each side has doubtful bits. Carries follow the digits.
_ZEROS, _DOUBTFUL, _DIGITS = 0, 1, 3


class Election:
    def __init__(self, weights: Sequence[int], limit: int) -> None:
        self.priors = len(weights)
        rounded = [_round(weights, limit, mean) for mean in _MEAN_ROUNDED_WEIGHTS]
        digits = [_binary_digits(*each) for each in [*rounded, (weights, limit + 1, limit + 1)]]
        self._digits, self._starts = np.concatenate(digits), np.cumsum([0, *map(len, digits)])
        exact = [*weights, limit + 1]
        self._limb_bits = bits = 62 - self.priors.bit_length()  # so that their sum fits an int64
        shifts, mask = range(0, max(exact).bit_length(), bits), (1 << bits) - 1
        self._limbs = np.array([[n >> shift & mask for n in exact] for shift in shifts], np.int64)
        self.scratch_tiles = _DIGITS + max(map(len, digits)) + 2 + 4 * (self.priors // 7 + 2)

    def keep_winners(self, rows: Integers, standing: Bitmap, span: range, scratch: Bitmap) -> None:
        passes, recount = (self._digits, self._starts), (self._limbs, self._limb_bits)
        _keep_winners(rows, standing, span.start, span.stop, *passes, *recount, scratch)


def winners(votes: Sequence[Bitmap], elections: Sequence[Election]) -> Bitmap:
    """The bits that win every election, given one bitmap for each prior."""
    return _count(votes, elections, sides=1).ravel()


def winners_both_ways(votes: Sequence[Bitmap], elections: Sequence[Election]) -> Bitmap:
    """[2, bytes]: `winners` of the votes, and of their complements. One sum decides both."""
    return _count(votes, elections, sides=2)


def _count(votes: Sequence[Bitmap], elections: Sequence[Election], sides: int) -> Bitmap:
    length = len(votes[0])
    if length < _TILE:
        padded = np.zeros((len(votes), _TILE), np.uint8)
        padded[:, :length] = votes
        return _count(list(padded), elections, sides)[:, :length]
    # The kernel reads by address, so these checks are all that keeps it inside the bitmaps.
    layouts = {(vote.shape, vote.strides) for vote in votes}
    if layouts != {((length,), (1,))} or any(e.priors != len(votes) for e in elections):
        raise ValueError("expected a contiguous bitmap of the same length from each prior")
    rows = np.array([vote.ctypes.data for vote in votes], np.int64)
    standing = np.full((sides, length), 255, np.uint8)
    spans = max(length // _SPAN, 1)
    # Both threads take from it, so neither waits for a core that is busy with something else.
    waiting = iter([range(length * n // spans, length * (n + 1) // spans) for n in range(spans)])

    def count() -> None:
        space = np.zeros(max(e.scratch_tiles for e in elections) * _TILE + BYTES, np.uint8)
        scratch = space[-space.ctypes.data % BYTES :]  # to start on a cache line
        for span in waiting:
            for election in elections:
                election.keep_winners(rows, standing, span, scratch)

    if spans == 1:
        count()
        return standing
    with ThreadPoolExecutor(1) as thread:
        helping = thread.submit(count)
        count()
        helping.result()
    return standing


def _round(weights: Sequence[int], limit: int, mean: int) -> tuple[list[int], int, int]:
    """The weights scaled to a small mean, then the sums from which a bit must win and may win."""
    total, scale = sum(weights) or 1, mean * len(weights)
    rounded = [(2 * scale * weight + total) // (2 * total) for weight in weights]
    # For any priors: scale × their weight = total × their rounded weight + their errors.
    errors = [scale * w - total * r for w, r in zip(weights, rounded, strict=True)]
    least, most = sum(e for e in errors if e < 0), sum(e for e in errors if e > 0)
    return rounded, (scale * limit - least) // total + 1, (scale * limit - most) // total + 1


def _binary_digits(weights: Sequence[int], sure_from: int, possible_from: int) -> Bitmap:
    """[digits, numbers], lowest digit first: the weights, then the two bounds of each side.

    The second side wins where the sum is *under* its bounds.
    """
    beyond = sum(weights) + 1
    bounds = [min(max(bound, 0), beyond) for bound in (sure_from, possible_from)]
    numbers, count = [*weights, *bounds, *(beyond - b for b in bounds)], beyond.bit_length()
    data = b"".join([number.to_bytes((count + 7) // 8, "little") for number in numbers])
    by_number = np.frombuffer(data, np.uint8).reshape(len(numbers), -1)
    return np.ascontiguousarray(np.unpackbits(by_number, axis=1, count=count, bitorder="little").T)


@kernel()
def _keep_winners(
    rows: Integers,
    standing: Bitmap,
    begin: int,
    end: int,
    digits: Bitmap,
    starts: Integers,
    limbs: Integers,
    limb_bits: int,
    scratch: Bitmap,
) -> None:
    base, (sides, length) = np.int64(scratch.ctypes.data), standing.shape
    doubtful, queue = base + _DOUBTFUL * _TILE, np.zeros(2 * len(rows) + 32, np.int64)
    first = 0  # a tile skips the passes that were too coarse for the one before
    for nominal in range(begin, end, _TILE):
        # The last tile overlaps the one before. Counting a bit again changes nothing.
        start = min(nominal, end - _TILE)
        won = np.int64(standing.ctypes.data) + start
        for side in range(sides):
            for byte in range(0, _TILE, BYTES):
                store(doubtful + side * _TILE + byte, load(won + side * length + byte, scratch))
                store(won + side * length + byte, load(base + _ZEROS * _TILE, scratch))
        for attempt in range(first, len(starts) - 1):
            left = 0
            for word in range(0, sides * _TILE, 8):
                left += count_bits(load_one(doubtful + word, rows))
            if left < _WORTH_A_PASS:
                break
            first, numbers = attempt, digits[starts[attempt] : starts[attempt + 1]]
            _add_up(rows, start, numbers, scratch, queue)
            for side in range(sides):
                _settle(won + side * length, side, numbers[:, len(rows) + 2 * side :], scratch)
        for side in range(sides):
            for word in range(0, _TILE, 8):
                bits, place = load_one(doubtful + side * _TILE + word, rows), side * length + word
                while bits:
                    bit = bits & -bits
                    if _wins(rows, start + word, bit, side, limbs, limb_bits):
                        store(won + place, load_one(won + place, rows) | bit)
                    bits ^= bit


@kernel()
def _add_up(rows: Integers, start: int, weights: Bitmap, scratch: Bitmap, queue: Integers) -> None:
    """Each digit adds the votes whose weight has it, and the carries from three digits below."""
    base = np.int64(scratch.ctypes.data)
    zeros, sums = base + _ZEROS * _TILE, base + _DIGITS * _TILE
    for byte in range(0, (len(weights) + 2) * _TILE, BYTES):
        store(sums + byte, load(zeros, scratch))
    # Four shelves of carries take turns: one is read while the one for three digits on is written.
    shelves, shelf_bytes = sums + (len(weights) + 2) * _TILE, (len(rows) // 7 + 2) * _TILE
    carries = (0, 0, 0)  # how many wait for this digit, the next and the one after
    for digit in range(len(weights)):
        count = carries[0]
        for carry in range(count):
            queue[carry] = shelves + digit % 4 * shelf_bytes + carry * _TILE
        for prior in range(len(rows)):
            queue[count] = rows[prior] + start
            count += weights[digit, prior]
        queue[count : count + 16] = zeros
        groups, shelf = (count + 7) // 8, shelves + (digit + 3) % 4 * shelf_bytes
        for group in range(groups):
            _add_eight(queue[8 * group :], sums + digit * _TILE, shelf + group * _TILE, scratch)
        carries = (carries[1], carries[2], groups)


@kernel()
def _add_eight(tiles: Integers, ones: np.int64, eights: np.int64, like: Bitmap) -> None:
    """Harley and Seal's counter: add eight tiles to three digits, with the carries in registers."""
    a, b, c, d, e, f, g, h = tiles[:8]
    twos, fours = ones + _TILE, ones + 2 * _TILE
    for at in range(0, _TILE, BYTES):
        for ahead in range(8, 16):
            prefetch(tiles[ahead] + at)
        one, two = load(ones + at, like), load(twos + at, like)
        one, first = _full_adder(one, load(a + at, like), load(b + at, like))
        one, second = _full_adder(one, load(c + at, like), load(d + at, like))
        two, early = _full_adder(two, first, second)
        one, first = _full_adder(one, load(e + at, like), load(f + at, like))
        one, second = _full_adder(one, load(g + at, like), load(h + at, like))
        two, late = _full_adder(two, first, second)
        four, eight = _full_adder(load(fours + at, like), early, late)
        store(ones + at, one)
        store(twos + at, two)
        store(fours + at, four)
        store(eights + at, eight)


@kernel(inline="always")
def _full_adder(a: Any, b: Any, c: Any) -> tuple[Any, Any]:
    """The sum and the carry of each bit."""
    odd = differ(b, c)
    return differ(odd, a), either(both(b, c), both(odd, a))


@kernel()
def _settle(won: np.int64, side: int, bounds: Bitmap, scratch: Bitmap) -> None:
    """Compare each doubtful bit's sum with both bounds. A higher digit overrules the lower ones."""
    base = np.int64(scratch.ctypes.data)
    for byte in range(0, _TILE, BYTES):
        place = base + (_DOUBTFUL + side) * _TILE + byte
        sure = possible = doubtful = load(place, scratch)
        for digit in range(len(bounds)):
            found = load(base + (_DIGITS + digit) * _TILE + byte, scratch)
            sure = both(sure, found) if bounds[digit, 0] else either(sure, found)
            possible = both(possible, found) if bounds[digit, 1] else either(possible, found)
        store(place, both(differ(possible, sure), doubtful))
        sure = both(sure, doubtful)
        store(
            won + byte, either(load(won + byte, scratch), differ(sure, doubtful) if side else sure)
        )


@kernel()
def _wins(rows: Integers, word: int, bit: int, side: int, limbs: Integers, limb_bits: int) -> bool:
    """Long subtraction of the limit + 1, which is the last column, from the backers' weight."""
    borrow = 0
    for limb in range(len(limbs)):
        excess = borrow - limbs[limb, len(rows)]
        for prior in range(len(rows)):
            is_set = count_bits(load_one(rows[prior] + word, rows) & bit)
            excess += limbs[limb, prior] * (is_set ^ side)
        borrow = excess >> limb_bits
    return borrow >= 0
