"""The two loops that are compiled, for floats on a CPU. Numba caches them on disk."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from priorchain.priors.simd import BYTES, higher, kernel, load, load_one, lower, prefetch, store

Floats = NDArray[np.floating]

_ROW_BYTES = 256  # so a tile of 64 workers stays in the first-level cache while it is sorted
_DISTANCE_COLUMNS = 1_024


@lru_cache(maxsize=64)
def sorting_network(count: int, first: int, last: int) -> NDArray[np.intp]:
    """Batcher's merge exchange, less the comparisons that cannot reach ranks first to last − 1."""
    pairs = []
    for part in (1 << power for power in reversed(range((count - 1).bit_length()))):
        span, distance, wanted = 1 << (count - 1).bit_length() - 1, part, 0
        while True:
            pairs += [
                (low, low + distance) for low in range(count - distance) if low & part == wanted
            ]
            if span == part:
                break
            span, distance, wanted = span // 2, span - part, part
    needed, kept = set(range(first, last)), []
    for pair in reversed(pairs):
        if not needed.isdisjoint(pair):
            needed.update(pair)
            kept.append(pair)
    return np.array(kept[::-1], np.intp).reshape(-1, 2)


def mean_of_ranks(rows: Sequence[Tensor], first: int, last: int, headroom: float) -> Tensor:
    """For each column, the mean of its values of ranks first to last − 1. There must be no NaN."""
    means = rows[0].new_empty(len(rows[0]))
    # The kernel reads by address, so this check is all that keeps it inside the rows.
    if not all(
        r.is_cpu and r.is_contiguous() and (r.shape, r.dtype) == (means.shape, means.dtype)
        for r in rows
    ):
        raise ValueError("expected contiguous rows of one length and dtype, on the CPU")
    addresses = np.array([row.data_ptr() for row in rows], np.int64)
    _mean_of_ranks(
        addresses, sorting_network(len(rows), first, last), first, last, headroom, means.numpy()
    )
    return means


@kernel()
def _mean_of_ranks(
    rows: NDArray[np.int64],
    network: NDArray[np.intp],
    first: int,
    last: int,
    headroom: float,
    means: Floats,
) -> None:
    """A network compares the same rows whatever their values, so it sorts many columns at once."""
    size, width = means.itemsize, _ROW_BYTES // means.itemsize
    space, sums = np.zeros((len(rows) + 1) * width, means.dtype), np.empty(width)
    skipped = -np.int64(space.ctypes.data) % BYTES // size  # to start on a cache line
    tile = space[skipped : skipped + len(rows) * width].reshape(len(rows), width)
    base = np.int64(tile.ctypes.data)
    for start in range(0, len(means), width):
        used = min(width, len(means) - start)
        for worker in range(len(rows)):
            source = rows[worker] + start * size
            if used == width:
                for byte in range(0, _ROW_BYTES, BYTES):
                    store(base + worker * _ROW_BYTES + byte, load(source + byte, means))
                    prefetch(source + byte + _ROW_BYTES)
            else:
                for column in range(used):
                    tile[worker, column] = load_one(source + column * size, means)
        for step in range(len(network)):
            low, high = base + network[step, 0] * _ROW_BYTES, base + network[step, 1] * _ROW_BYTES
            for byte in range(0, _ROW_BYTES, BYTES):
                a, b = load(low + byte, means), load(high + byte, means)
                store(low + byte, lower(a, b))
                store(high + byte, higher(a, b))
        for column in range(width):
            sums[column] = 0
        for rank in range(first, last):
            for column in range(width):
                sums[column] += tile[rank, column] * headroom
        for column in range(used):
            means[np.uint64(start + column)] = sums[column] / ((last - first) * headroom)


@kernel(fastmath={"reassoc", "contract"})
def squared_distances(block: Floats) -> Floats:
    """Between every two rows, from their differences.

    The usual |a|² + |b|² − 2a·b loses the distance when updates are large and nearly equal.
    """
    workers, columns = block.shape
    distances = np.zeros((workers, workers))
    for start in range(0, columns, _DISTANCE_COLUMNS):
        stop = min(start + _DISTANCE_COLUMNS, columns)
        for base in range(0, workers, 4):  # four rows at a time, so each load serves four pairs
            a, b = block[base, start:stop], block[min(base + 1, workers - 1), start:stop]
            c, d = (
                block[min(base + 2, workers - 1), start:stop],
                block[min(base + 3, workers - 1), start:stop],
            )
            for other in range(base + 1, workers):
                row = block[other, start:stop]
                to_a = to_b = to_c = to_d = block.dtype.type(0)
                for column in range(len(row)):
                    value = row[column]
                    to_a += (a[column] - value) * (a[column] - value)
                    to_b += (b[column] - value) * (b[column] - value)
                    to_c += (c[column] - value) * (c[column] - value)
                    to_d += (d[column] - value) * (d[column] - value)
                sums = (to_a, to_b, to_c, to_d)
                for one in range(base, min(base + 4, other)):
                    part = np.float64(sums[one - base])
                    if not 1e-25 < part < 1e37:  # float32 may have overflowed or underflowed
                        part = _wide_distance(block[one, start:stop], row)
                    distances[one, other] += part
    return distances + distances.T


@kernel(fastmath={"reassoc", "contract"})
def _wide_distance(one: Floats, other: Floats) -> np.float64:
    total = np.float64(0)
    for column in range(len(one)):
        total += (np.float64(one[column]) - np.float64(other[column])) ** 2
    return total
