"""An honest validator of an adapter schema. Gains are in micro-nats per learned token."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from priorchain.aggregation import dequantize
from priorchain.member.batches.examples import Example
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.priors import MICRO, Bank, Prior
from priorchain.priors.voting import STRENGTHS

# The score of a prior whose every sign is right. By default −13,334 burns a bond, so a prior is
# safe unless its wrong signs outweigh its right ones three to one, however steep the loss is.
BEST_SCORE = 25_000
_BEYOND_ROUNDING = 0.05  # nats


class HoldoutJudge:
    def __init__(self, adapted: AdaptedModel, holdout: Iterable[Example]) -> None:
        self._adapted, self._packs = adapted, list(adapted.pack(holdout))
        self._last: tuple[Bank, float, Tensor] | None = None

    def score(self, bank: Bank, priors: list[Prior]) -> list[int]:
        """Each prior's gain to first order, from one backward pass, as a share of the best."""
        descent = self.descent(bank).ravel()
        steepest = max(float(descent.abs().sum()), torch.finfo().tiny)
        signs = (torch.from_numpy(prior.signs()).ravel().float() for prior in priors)
        return [round(BEST_SCORE * float(one @ descent) / steepest) for one in signs]

    def appraise(self, bank: Bank, aggregate: Prior) -> list[int]:
        return self.appraise_step(bank, dequantize(aggregate))

    def appraise_step(self, bank: Bank, step: Tensor) -> list[int]:
        """The gain at each strength s is `slope·s − curvature·s²`, and the slope is known.

        It measures the curvature at 1, and then wherever the best gain seems to be, until that
        one has been measured. Between those strengths it interpolates, which spares most passes.
        """
        loss, descent = self._at(bank)
        values, slope = in_units(bank), float((descent * step).sum())
        strengths, wanted = np.array(STRENGTHS) / 4, 1.0
        curvatures: dict[float, float] = {}
        while wanted not in curvatures:
            gain = self._gain(values + wanted * step, loss, wanted * slope, wanted * step)
            curvatures[wanted] = (slope * wanted - gain) / wanted**2
            curvature = np.interp(strengths, *np.array(sorted(curvatures.items())).T)
            gains = slope * strengths - curvature * strengths**2
            wanted = float(strengths[gains.argmax()]) if gains.max() > 0 else wanted
        return [round(gain * MICRO) for gain in gains.tolist()]

    def _gain(self, after: Tensor, loss: float, slope: float, step: Tensor) -> float:
        """In half precision, rounding swamps a small change of the loss, but not of its slope."""
        if self._adapted.is_rounded:
            later, gradient = self._adapted.gradient(self._packs, after)
            is_small = abs(loss - later) < _BEYOND_ROUNDING
            gain = (slope - float((gradient * step).sum())) / 2 if is_small else loss - later
        else:
            gain = loss - self._adapted.predict(self._packs, after).loss()
        return float(np.nan_to_num(gain, nan=-MICRO, neginf=-MICRO))

    def descent(self, bank: Bank) -> Tensor:
        """Minus the gradient of the holdout's loss."""
        return self._at(bank)[1]

    def _at(self, bank: Bank) -> tuple[float, Tensor]:
        if self._last is None or self._last[0] != bank:
            loss, gradient = self._adapted.gradient(self._packs, in_units(bank))
            self._last = bank, loss, -gradient.nan_to_num(0, 0, 0)
        return self._last[1:]


def chance_score(positions: int) -> int:
    """At least three standard deviations of the score of random signs.

    One would be 1/√positions of the best if all gradients were as large. Real ones are uneven,
    which makes it two to three times that.
    """
    return min(round(10 * BEST_SCORE / math.sqrt(positions)), BEST_SCORE // 10)


def in_units(bank: Bank) -> Tensor:
    return torch.from_numpy(bank.values / MICRO).float()
