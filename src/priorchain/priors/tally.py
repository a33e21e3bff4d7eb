"""Weighted votes over lists of numbers, where backers must weigh more than a limit."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from priorchain.priors.simd import kernel, load_one

Entries = NDArray[np.uint32]
Integers = NDArray[np.int64]

_SPAN = 16_384  # long enough to hold several entries of a list, with tallies that stay in the cache
_NO_ENTRY = 2**32
_SORTED_AT_ONCE = 16_384


def winners(lists: Sequence[Entries], weights: Integers, limits: Integers) -> Entries:
    """The entries whose backers exceed every limit, by weights[limits, priors], in order.

    The sorted lists are walked together, a span at a time, so the time follows their lengths.
    """
    cursors = _addresses(lists, weights, limits)
    ends = cursors + np.array([entries.nbytes for entries in lists], np.int64)
    tallies, stops = np.zeros((_SPAN, len(limits)), np.int64), np.empty_like(cursors)
    won, parts = np.empty(2 * _SPAN, np.uint32), []
    while (cursors < ends).any():
        count = _count(cursors, ends, weights, limits, tallies, stops, won)
        parts.append(np.sort(won[:count]))
    return np.concatenate([won[:0], *parts])


def reached(lists: Sequence[Entries], weights: Integers, limits: Integers) -> Integers:
    """For each index, the largest value whose backers, those at it or above, exceed every limit.

    It is 0 where there is none.
    """
    rows, length = _addresses(lists, weights, limits), min(map(len, lists))
    values, step = np.zeros(length, np.int64), max(_SORTED_AT_ONCE // len(lists), 1)
    space = np.empty((step, len(lists)), np.int64)
    for start in range(0, length, step):
        pairs = space[: length - start]
        _pair_up(rows + 4 * start, pairs, lists[0])
        pairs.sort()  # NumPy's is several times faster than Numba's
        _reach(pairs, weights, limits, values[start:])
    return values


def as_bitmaps(entries: Entries, start: int, stop: int) -> NDArray[np.uint8]:
    """`Prior.bitmaps` for a sparse prior, several times faster than NumPy's scatter."""
    first, last = entries.searchsorted(np.array([16 * start, 16 * stop], np.uint32))
    bitmaps = np.zeros((2, stop - start), np.uint8)
    _set_bits(entries[first:last], start, bitmaps)
    return bitmaps


def _addresses(lists: Sequence[Entries], weights: Integers, limits: Integers) -> Integers:
    # The kernels read by address, so these checks are all that keeps them inside the lists.
    layouts = {(entries.dtype, entries.ndim, entries.flags.c_contiguous) for entries in lists}
    if layouts != {(np.dtype(np.uint32), 1, True)} or weights.shape != (len(limits), len(lists)):
        raise ValueError("expected a contiguous list of entries and a weight from each prior")
    return np.array([entries.ctypes.data for entries in lists], np.int64)


@kernel()
def _set_bits(entries: Entries, start: int, bitmaps: NDArray[np.uint8]) -> None:
    for entry in entries:
        bitmaps[entry & 1, (entry >> 4) - start] |= 1 << (entry >> 1 & 7)


@kernel()
def _pair_up(rows: Integers, pairs: Integers, like: Entries) -> None:
    """As one integer, a value and its prior sort several times faster than by index."""
    for prior in range(len(rows)):
        for index in range(len(pairs)):
            pairs[index, prior] = np.int64(load_one(rows[prior] + 4 * index, like)) << 32 | prior


@kernel()
def _reach(pairs: Integers, weights: Integers, limits: Integers, values: Integers) -> None:
    for index in range(len(pairs)):
        lowest = pairs.shape[1]  # the rank at which the last limit is passed
        for bar in range(len(limits)):
            rank, backing = pairs.shape[1], 0
            while rank >= 0 and backing <= limits[bar]:
                rank -= 1
                backing += weights[bar, pairs[index, rank] & 0xFFFF_FFFF]
            lowest = min(lowest, rank)
        values[index] = pairs[index, lowest] >> 32 if lowest >= 0 else 0


@kernel()
def _count(
    cursors: Integers,
    ends: Integers,
    weights: Integers,
    limits: Integers,
    tallies: Integers,
    stops: Integers,
    won: Entries,
) -> int:
    """Advance the cursors until the lists end or `won` may not hold another span."""
    count = 0
    while count + _SPAN <= len(won):
        first = _NO_ENTRY
        for prior in range(len(cursors)):
            if cursors[prior] < ends[prior]:
                first = min(first, load_one(cursors[prior], won))
        if first == _NO_ENTRY:
            break
        for prior in range(len(cursors)):
            at = cursors[prior]
            while at < ends[prior]:
                slot = load_one(at, won) - first
                if slot < 0 or slot >= _SPAN:
                    break
                for bar in range(len(limits)):
                    tallies[slot, bar] += weights[bar, prior]
                at += won.itemsize
            stops[prior] = at
        # Going over the same entries again finds the winners and clears the tallies.
        for prior in range(len(cursors)):
            for at in range(cursors[prior], stops[prior], won.itemsize):
                slot, wins = load_one(at, won) - first, True
                for bar in range(len(limits)):
                    wins &= tallies[slot, bar] > limits[bar]
                    tallies[slot, bar] = 0
                if wins:
                    won[count], count = first + slot, count + 1
            cursors[prior] = stops[prior]
    return count
