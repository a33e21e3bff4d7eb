"""Rules that treat each whole update as a point."""

from functools import partial

import torch
from torch import Tensor

from priorchain.aggregation import blocks, ranks
from priorchain.aggregation.workers import Workers

TOLERANCE, MAX_STEPS = 1e-7, 200
_SMOOTHING = 1e-10  # the least distance that counts, as a share of the median distance


def squared_distances(workers: Workers) -> Tensor:
    """[workers, workers], over all of each update's tensors."""

    def compiled(block: Tensor) -> Tensor:
        from priorchain.aggregation import kernels  # Numba is slow to load

        return torch.from_numpy(kernels.squared_distances(block.numpy()))

    def plain(block: Tensor) -> Tensor:
        wide = blocks.widened(block)
        return torch.stack([(wide - row).square_().sum(dim=1) for row in wide])

    fast, rest = workers.split(lambda tensor: tensor.is_cpu and tensor.is_floating_point())
    shape = (len(workers), len(workers))
    return blocks.add_up(fast, compiled, shape, scratch=0) + blocks.add_up(
        rest, plain, shape, scratch=16
    )


def krum_ranking(distances: Tensor, f: int) -> list[int]:
    """Workers from the lowest score up. A tie goes to the earlier worker."""
    neighbours = max(len(distances) - f - 2, 1)
    scores = distances.sort(dim=1).values[:, 1 : neighbours + 1].sum(dim=1)
    return scores.argsort(stable=True).tolist()


def bulyan_selection(distances: Tensor, f: int) -> list[int]:
    left, chosen = list(range(len(distances))), []
    for _ in range(len(distances) - 2 * f):
        chosen.append(left.pop(krum_ranking(distances[left][:, left], f)[0]))
    return chosen


def geometric_median(
    workers: Workers, tolerance: float = TOLERANCE, max_steps: int = MAX_STEPS
) -> dict[str, Tensor]:
    """Weiszfeld's iteration. Each estimate is a mix of the updates, so only the mix is kept."""
    weights = torch.tensor(workers.shares, dtype=torch.float64)
    # The start must be robust too: from the mean, one huge update would take many steps to shed.
    estimate = partial(ranks.weighted_median, weights=workers.weights)
    distances = _distances_to(workers, estimate, ranks.SORT_SCRATCH + 40)
    floor = _SMOOTHING * float(ranks.weighted_median(distances[:, None], workers.weights))
    if not 0 < floor < torch.inf:  # half the weight is on the start itself, or nothing is in range
        return ranks.median(workers)
    for _ in range(max_steps):
        before = distances.clamp(min=floor)
        pull = weights * (floor / before)
        estimate = partial(ranks.combine, shares=(pull / pull.sum()).tolist())
        distances = _distances_to(workers, estimate, 8)
        # Relative, so that it goes on while it creeps away from an update that it started on.
        if torch.allclose(distances.clamp(min=floor), before, rtol=tolerance, atol=0):
            break
    return blocks.merge(workers, estimate, scratch=8)


def _distances_to(workers: Workers, point: "partial[Tensor]", scratch: int) -> Tensor:
    def measure(block: Tensor) -> Tensor:
        centre = point(block)
        return blocks.widened(block).sub_(centre).square_().sum(dim=1)

    return blocks.add_up(workers, measure, (len(workers),), scratch=scratch + 8).sqrt()
