"""The only way from private records to anything that is published.

A learner or a judge is given a curator, and never the records. It says how to measure an example,
and gets back one noisy sum. The privacy argument is in three steps, all in this folder:

1. `units.py` sorts the records into units, none of which can change what another holds.
2. `Curator.release` samples the units, and adds up one vector of length at most 1 for each.
3. It adds the Gaussian noise of `mechanism.py`, once `budgets.py` has recorded the cost.

What is left to trust elsewhere is that `measure` gives each example a value that depends on that
example alone, and keeps nothing.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, tee
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from priorchain.member.batches.examples import Example
from priorchain.member.privacy.mechanism import Mechanism, clipped
from priorchain.member.privacy.units import Sampled, Sampler

Vector = NDArray[np.float64]
# It gives one tensor for each example, in order, and may work on several at a time.
Measure = Callable[[Iterable[Example]], Iterable[Tensor]]


class Allowance(Protocol):
    """A `Budget`."""

    def draw(self) -> Mechanism | None: ...

    def has_room(self) -> bool: ...

    def share_spent(self) -> float: ...


@dataclass
class Simulated:
    """An allowance for an estimate or an audit, which publishes nothing and records nothing."""

    mechanism: Mechanism
    releases: int
    drawn: int = 0

    def draw(self) -> Mechanism | None:
        if not self.has_room():
            return None
        self.drawn += 1
        return self.mechanism

    def has_room(self) -> bool:
        return self.drawn < self.releases

    def share_spent(self) -> float:
        return self.drawn / self.releases


@dataclass(frozen=True)
class Release:
    total: Vector
    deviation: float  # of the noise in each of its numbers


class Curator:
    def __init__(self, sample: Sampler, allowance: Allowance) -> None:
        self._sample, self.allowance = sample, allowance

    def use(self, sample: Sampler) -> None:
        """Take up other records. Nothing else changes, so nobody can tell that they did."""
        self._sample = sample

    def release(
        self, size: int, measure: Measure, as_vector: Callable[[Tensor], Vector]
    ) -> Release | None:
        """None once the budget is spent. `as_vector` scales the sum of one unit's measures."""
        mechanism = self.allowance.draw()
        if mechanism is None:
            return None
        total = np.zeros(size)
        for own in _summed_by_unit(self._sample(mechanism.samples), measure):
            total += self._bounded(as_vector(own))
        return self._with_noise(total, mechanism)

    def _bounded(self, vector: Vector) -> Vector:
        return clipped(vector, 1)

    def _with_noise(self, total: Vector, mechanism: Mechanism) -> Release:
        return Release(total + mechanism.noise(len(total)), mechanism.noise_multiplier)


def _summed_by_unit(sampled: Sampled, measure: Measure) -> Iterator[Tensor]:
    for_units, for_examples = tee(sampled)
    measured = measure(example for _, example in for_examples)
    pairs = zip((unit for unit, _ in for_units), measured, strict=True)
    for _, own in groupby(pairs, key=lambda pair: pair[0]):
        yield torch.as_tensor(sum(tensor for _, tensor in own))
