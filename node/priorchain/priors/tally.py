"""Weighted votes over sorted lists: which entries have backers who weigh more than a limit?

The lists are walked together, a span of entries at a time, so the time follows their lengths.
"""

from collections.abc import Sequence

import numpy as np
from numba import njit
from numpy.typing import NDArray

from priorchain.priors.simd import load_one

Entries = NDArray[np.uint32]
Integers = NDArray[np.int64]

_SPAN = 16_384  # long enough to hold several entries of a list, with tallies that stay in the cache
_NO_ENTRY = 2**32


def winners(lists: Sequence[Entries], weights: Integers, limits: Integers) -> Entries:
    """The entries whose backers exceed every limit, by weights[limits, voters], in order."""
    # The kernel reads by address, so these checks are all that keeps it inside the lists.
    layouts = {(entries.dtype, entries.ndim, entries.flags.c_contiguous) for entries in lists}
    if layouts != {(np.dtype(np.uint32), 1, True)} or weights.shape != (len(limits), len(lists)):
        raise ValueError("expected a contiguous list of entries and a weight from each voter")
    cursors = np.array([entries.ctypes.data for entries in lists], np.int64)
    ends = cursors + np.array([entries.nbytes for entries in lists], np.int64)
    tallies, stops = np.zeros((_SPAN, len(limits)), np.int64), np.empty_like(cursors)
    won, parts = np.empty(2 * _SPAN, np.uint32), []
    while (cursors < ends).any():
        count = _count(cursors, ends, weights, limits, tallies, stops, won)
        parts.append(np.sort(won[:count]))
    return np.concatenate([won[:0], *parts])


@njit(cache=True, nogil=True)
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
        for voter in range(len(cursors)):
            if cursors[voter] < ends[voter]:
                first = min(first, load_one(cursors[voter], won))
        if first == _NO_ENTRY:
            break
        for voter in range(len(cursors)):
            at = cursors[voter]
            while at < ends[voter]:
                slot = load_one(at, won) - first
                if slot < 0 or slot >= _SPAN:
                    break
                for bar in range(len(limits)):
                    tallies[slot, bar] += weights[bar, voter]
                at += won.itemsize
            stops[voter] = at
        # Going over the same entries again finds the winners and clears the tallies.
        for voter in range(len(cursors)):
            for at in range(cursors[voter], stops[voter], won.itemsize):
                slot, wins = load_one(at, won) - first, True
                for bar in range(len(limits)):
                    wins &= tallies[slot, bar] > limits[bar]
                    tallies[slot, bar] = 0
                if wins:
                    won[count], count = first + slot, count + 1
            cursors[voter] = stops[voter]
    return count
