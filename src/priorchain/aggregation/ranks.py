"""Rules that treat each coordinate on its own. A block is [workers, columns]."""

from functools import partial

import torch
from torch import Tensor

from priorchain.aggregation import blocks
from priorchain.aggregation.workers import Workers

_MAX_NETWORK = 1_024  # workers; past this a comparison sort does less work
_LIMB_BITS = 40  # leaves room in an int64 to add up millions of workers
SORT_SCRATCH = 24  # bytes per value, for a sort and its indices


def mean(workers: Workers) -> dict[str, Tensor]:
    if workers.are_equally_weighted:
        return blocks.merge(workers, average, scratch=8)
    return blocks.merge(workers, partial(combine, shares=workers.shares), scratch=8)


def trimmed_mean(workers: Workers, trim: int) -> dict[str, Tensor]:
    return _mean_of_ranks(workers, trim, len(workers) - trim)


def median(workers: Workers, *, midpoint: bool = False) -> dict[str, Tensor]:
    if not workers.are_equally_weighted:
        reduce = partial(weighted_median, weights=workers.weights, midpoint=midpoint)
        return blocks.merge(workers, reduce, scratch=SORT_SCRATCH + 40)
    lower, upper = (len(workers) - 1) // 2, len(workers) // 2
    return _mean_of_ranks(workers, lower, (upper if midpoint else lower) + 1)


def mean_around_median(workers: Workers, count: int) -> dict[str, Tensor]:
    """The mean of the `count` values nearest the median."""

    def reduce(block: Tensor) -> Tensor:
        ordered = block.sort(dim=0).values
        centre = average(ordered[(len(block) - 1) // 2 : len(block) // 2 + 1])
        nearest = blocks.widened(ordered).sub_(centre).abs_().argsort(dim=0, stable=True)[:count]
        return average(ordered.gather(0, nearest))

    return blocks.merge(workers, reduce, scratch=2 * SORT_SCRATCH)


def weighted_median(block: Tensor, weights: list[int], *, midpoint: bool = False) -> Tensor:
    """The sign of 2 × (weight up to each rank) − total, by long addition, so any size is exact."""
    ordered, order = block.sort(dim=0)
    mask, carry = (1 << _LIMB_BITS) - 1, order.new_zeros(())
    is_nonzero = carry != 0
    for shift in range(0, max(weights).bit_length(), _LIMB_BITS):
        limbs = order.new_tensor([weight >> shift & mask for weight in weights])
        excess = limbs[order].cumsum_(dim=0).mul_(2).sub_(limbs.sum()).add_(carry)
        is_nonzero = is_nonzero | (excess & mask != 0)
        carry = excess.bitwise_right_shift_(_LIMB_BITS)
    below_half = carry < 0
    ranks = [below_half.sum(dim=0)]
    if midpoint:
        ranks.append((below_half | (carry == 0) & ~is_nonzero).sum(dim=0))
    return average(ordered.gather(0, torch.stack(ranks)))


def average(block: Tensor) -> Tensor:
    if len(block) == 1:
        return block[0]  # exact, even for integers that no float holds
    factor = _headroom(len(block))
    return blocks.widened(block).mul_(factor).sum(dim=0) / (len(block) * factor)


def combine(block: Tensor, shares: list[float]) -> Tensor:
    wide = blocks.widened(block)
    return wide.new_tensor(shares) @ wide


def _mean_of_ranks(workers: Workers, first: int, last: int) -> dict[str, Tensor]:
    def has_kernel(tensor: Tensor) -> bool:
        return tensor.is_cpu and tensor.is_floating_point() and len(workers) <= _MAX_NETWORK

    def by_sorting(block: Tensor) -> Tensor:
        return average(block.sort(dim=0).values[first:last])

    def by_network(rows: list[Tensor]) -> Tensor:
        from priorchain.aggregation import kernels  # Numba is slow to load

        return kernels.mean_of_ranks(rows, first, last, _headroom(last - first))

    compiled, plain = workers.split(has_kernel)
    merged = blocks.merge_rows(compiled, by_network) | blocks.merge(
        plain, by_sorting, scratch=SORT_SCRATCH
    )
    return {name: merged[name] for name in workers.tensors}


def _headroom(count: int) -> float:
    """A power of two, so exact, that keeps a sum of `count` of the largest floats finite."""
    return 0.5 ** (count - 1).bit_length()
