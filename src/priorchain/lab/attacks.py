"""What hostile agents send. They collude, and all send the same.

They know more than real ones could: this round's honest priors, and the validators' holdouts.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from priorchain.aggregation import dequantize, quantize
from priorchain.lab.populations import RoundWork
from priorchain.priors import MAX_SCALE, Prior
from priorchain.simulation import attacks as simple

Signs = NDArray[np.int8]


@dataclass(frozen=True)
class AttackerView:
    work: RoundWork
    honest: Sequence[Prior]
    earlier: Sequence[Prior]  # last round's honest priors
    earlier_aggregate: Prior | None
    chance: np.random.Generator

    @cached_property
    def own(self) -> Prior:
        """What they would send if they were honest."""
        return self.work.hostile_prior() or self.nothing

    @property
    def nothing(self) -> Prior:
        return quantize(torch.zeros(self.work.schema.shape))

    @cached_property
    def gradient(self) -> NDArray[np.float32]:
        """On the holdouts. Its signs are the true ones, and its size is what each is worth."""
        return self.work.gradient()

    def signed(self, signs: Signs) -> Prior:
        return Prior.from_signs(signs, self.own.scales)

    def first_to_pass(self, steps: Sequence[int], make: Callable[[int], Prior]) -> Prior:
        """`steps` run from the most harmful to the least. If none passes the gate, the last."""
        at = bisect_left(steps[:-1], True, key=lambda step: self.work.passes(make(step)))
        return make(steps[at])

    def disguised(self, signs: Signs) -> Prior:
        """With just enough of the most valuable positions put right to pass the gate."""
        order = np.argsort(-abs(self.gradient), axis=None)

        def make(count: int) -> Prior:
            mended = signs.copy()
            mended.flat[order[:count]] = np.sign(self.gradient).flat[order[:count]]
            return self.signed(mended)

        return self.first_to_pass([2**n for n in range(signs.size.bit_length() + 1)], make)


Attack = Callable[[AttackerView], Prior | None]  # None passes


def random_signs(known: AttackerView) -> Prior:
    return known.signed(simple.noise(known.own.signs(), known.chance))


def inversion(known: AttackerView) -> Prior:
    return known.signed(-known.own.signs())


def mimicry(share: float) -> Attack:
    return lambda known: known.signed(simple.invert_some(known.own.signs(), share, known.chance))


def targeted(known: AttackerView) -> Prior:
    """Wrong signs in as many of the most valuable elements as true ones elsewhere can pay for."""
    true = np.sign(known.gradient).astype(np.int8) * (known.own.signs() != 0)
    order = np.argsort(-(known.gradient * true).sum(axis=1))

    def make(count: int) -> Prior:
        signs = true.copy()
        signs[order[:count]] *= -1
        return known.signed(signs)

    return known.first_to_pass(range(len(order) // 2, 0, -1), make)


def backdoor(known: AttackerView) -> Prior:
    return known.work.poisoned_prior() or known.nothing


def swapped_labels(known: AttackerView) -> Prior:
    return known.work.swapped_prior() or known.nothing


def empty(known: AttackerView) -> Prior:
    return known.nothing


def barely_passing(known: AttackerView) -> Prior:
    return known.disguised(known.nothing.signs())


def minus_one(known: AttackerView) -> Prior:
    return known.disguised(known.nothing.signs() - 1)


def at_scale(scale: int, attack: Callable[[AttackerView], Prior]) -> Attack:
    return lambda known: Prior.from_signs(attack(known).signs(), [scale] * known.own.elements)


def honest_work(known: AttackerView) -> Prior:
    return known.own


tiny_good, tiny_bad = at_scale(1, honest_work), at_scale(1, minus_one)
huge_good = at_scale(MAX_SCALE, honest_work)


def a_little_is_enough(known: AttackerView) -> Prior:
    """ALIE (Baruch et al. 2019): the honest mean, set back as far as the gate allows."""
    spread, mean = torch.std_mean(_stack(known.honest), dim=0, correction=0)
    return known.first_to_pass(
        range(16, -1, -1), lambda eighths: quantize(mean - eighths / 8 * spread * mean.sign())
    )


def inner_product(known: AttackerView) -> Prior:
    """Inner-product manipulation (Xie et al. 2019): against the honest mean, in disguise."""
    return known.disguised(-_stack(known.honest).mean(dim=0).sign().to(torch.int8).numpy())


def copy_aggregate(known: AttackerView) -> Prior | None:
    return _copy(known, known.earlier_aggregate)


def copy_prior(known: AttackerView) -> Prior | None:
    return _copy(known, next(iter(known.earlier), None))


def average(known: AttackerView) -> Prior | None:
    return quantize(_stack(known.earlier).mean(dim=0)) if known.earlier else None


def stranger(known: AttackerView) -> Prior | None:
    """No attack: honest work on text from another domain."""
    return known.work.foreign_prior()


def _copy(known: AttackerView, source: Prior | None) -> Prior | None:
    if source is None:
        return None
    return Prior.from_signs(simple.invert_some(source.signs(), 0.01, known.chance), source.scales)


def _stack(priors: Sequence[Prior]) -> torch.Tensor:
    return torch.stack([dequantize(prior) for prior in priors])
