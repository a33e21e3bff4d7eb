"""The workers' updates, checked and left where they are."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral, Real
from typing import Any, Self

import torch
from torch import Tensor

log = logging.getLogger(__name__)

Update = Mapping[str, Tensor]
Weights = Iterable[int | float | Fraction] | Tensor


@dataclass(frozen=True)
class Workers:
    tensors: dict[str, list[Tensor]]  # by name, and then by worker
    weights: list[int]  # in the ratios that were given, exactly

    @classmethod
    def of_buffer(cls, buffer: Iterable[Update], weights: Weights | None) -> Self:
        """Without those of zero weight."""
        updates = list(buffer)
        if not updates:
            raise ValueError("the buffer is empty: there is no update to aggregate")
        for worker, update in enumerate(updates):
            _check_update(worker, update, updates[0])
        tensors = {name: [update[name].detach() for update in updates] for name in updates[0]}
        exact = [1] * len(updates) if weights is None else _exact_weights(weights, len(updates))
        return cls(tensors, exact).only([worker for worker, weight in enumerate(exact) if weight])

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def are_equally_weighted(self) -> bool:
        return len(set(self.weights)) == 1

    @property
    def shares(self) -> list[float]:
        total = sum(self.weights)
        return [weight / total for weight in self.weights]

    def only(self, chosen: Sequence[int]) -> Self:
        tensors = {name: [rows[worker] for worker in chosen] for name, rows in self.tensors.items()}
        return type(self)(tensors, [self.weights[worker] for worker in chosen])

    def split(self, wanted: Callable[[Tensor], bool]) -> tuple[Self, Self]:
        """The same workers, with only the tensors that are wanted; and with only the others."""
        yes = {name: rows for name, rows in self.tensors.items() if wanted(rows[0])}
        no = {name: rows for name, rows in self.tensors.items() if name not in yes}
        return type(self)(yes, self.weights), type(self)(no, self.weights)

    def unweighted(self) -> Self:
        return type(self)(self.tensors, [1] * len(self))

    def finite(self) -> Self:
        """A NaN or an infinity anywhere in an update marks all of it as an attacker's."""
        kept = [w for w in range(len(self)) if all(_is_finite(t[w]) for t in self.tensors.values())]
        if not kept:
            raise ValueError("every worker's update has a NaN or an infinity")
        if len(kept) < len(self):
            log.warning("left out %d of %d updates as not finite", len(self) - len(kept), len(self))
        return self.only(kept)

    def copy_of(self, worker: int) -> dict[str, Tensor]:
        return {name: rows[worker].clone() for name, rows in self.tensors.items()}


def _check_update(worker: int, update: Update, first: Update) -> None:
    if not isinstance(update, Mapping):
        raise ValueError(f"worker {worker} sent a {type(update).__name__}, not {{name: tensor}}")
    for name in first.keys() - update.keys():
        raise ValueError(f"worker {worker} lacks the name {name!r}, which worker 0 has")
    for name, tensor in update.items():
        if name not in first:
            raise ValueError(f"worker {worker} has the name {name!r}, which worker 0 lacks")
        if not isinstance(tensor, Tensor) or tensor.layout != torch.strided or tensor.is_complex():
            raise ValueError(f"worker {worker}'s {name!r} is not a dense tensor of real numbers")
        for trait in ("shape", "dtype", "device"):
            if (found := getattr(tensor, trait)) != (expected := getattr(first[name], trait)):
                raise ValueError(
                    f"worker {worker}'s {name!r} has {trait} {found}, and worker 0's {expected}"
                )


def _exact_weights(weights: Weights, count: int) -> list[int]:
    if not isinstance(weights, Iterable) or getattr(weights, "ndim", 1) != 1:
        raise ValueError("weights must be a sequence or a 1-D tensor, with one for each worker")
    ratios = [_exact_weight(worker, weight) for worker, weight in enumerate(weights)]
    if len(ratios) != count:
        raise ValueError(f"there are {len(ratios)} weights for {count} workers")
    if not any(ratios):
        raise ValueError("every worker's weight is zero")
    denominator = math.lcm(*(ratio.denominator for ratio in ratios))
    return [int(ratio * denominator) for ratio in ratios]


def _exact_weight(worker: int, weight: Any) -> Fraction:
    value = weight.item() if getattr(weight, "ndim", None) == 0 else weight
    if not isinstance(value, Real) or not (isinstance(value, Integral) or math.isfinite(value)):
        raise ValueError(f"worker {worker}'s weight is {value!r}, not a finite number")
    if value < 0:
        raise ValueError(f"worker {worker}'s weight is negative: {value}")
    return Fraction(value)  # type: ignore[call-overload, no-any-return]


def _is_finite(tensor: Tensor) -> bool:
    # A sum is the fastest pass, and needs no memory. It can overflow, so a second look decides.
    if not tensor.is_floating_point() or math.isfinite(tensor.sum()):
        return True
    return math.isfinite(tensor.amin()) and math.isfinite(tensor.amax())
