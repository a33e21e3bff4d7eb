"""An honest validator of an adapter schema. Gains are in micro-nats per learned token."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from priorchain.aggregation import dequantize
from priorchain.member.batches.examples import Example
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.drift import CHATS_AT_ONCE, Drift
from priorchain.priors import MICRO, Bank, Prior
from priorchain.priors.voting import STRENGTHS

# The score of a prior whose every sign is right. By default −13,334 burns a bond, so a prior is
# safe unless its wrong signs outweigh its right ones three to one, however steep the loss is.
BEST_SCORE = 25_000
_BEYOND_ROUNDING = 0.05  # nats
# Agents pull against drift too, but validators who could not see it would choose steps so large
# that the pull overshoots.
DRIFT_WEIGHT = 2.0


class HoldoutJudge:
    def __init__(self, adapted: AdaptedModel, holdout: Iterable[Example]) -> None:
        self._adapted, self._packs = adapted, list(adapted.pack(holdout))
        self._last: tuple[Bank, float, Tensor] | None = None
        chats = adapted.basis.general[-CHATS_AT_ONCE:]
        self._drift = Drift(adapted, chats) if chats else None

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
        values = in_units(bank)
        loss, descent = self._with_drift(values, *self._at(bank))
        slope = float((descent * step).sum())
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
            later, descent = self._with_drift(after, *self._measure(after))
            is_small = abs(loss - later) < _BEYOND_ROUNDING
            gain = (slope + float((descent * step).sum())) / 2 if is_small else loss - later
        else:
            drift = DRIFT_WEIGHT * self._drift.at(after) if self._drift else 0
            gain = loss - self._adapted.predict(self._packs, after).loss() - drift
        return float(np.nan_to_num(gain, nan=-MICRO, neginf=-MICRO))

    def descent(self, bank: Bank) -> Tensor:
        """Minus the gradient of the holdout's loss."""
        return self._at(bank)[1]

    def _at(self, bank: Bank) -> tuple[float, Tensor]:
        if self._last is None or self._last[0] != bank:
            self._last = bank, *self._measure(in_units(bank))
        return self._last[1:]

    def _measure(self, values: Tensor) -> tuple[float, Tensor]:
        loss, gradient = self._adapted.gradient(self._packs, values)
        return loss, -gradient.nan_to_num(0, 0, 0)

    def _with_drift(self, values: Tensor, loss: float, descent: Tensor) -> tuple[float, Tensor]:
        if self._drift is None:
            return loss, descent
        drift, gradient = self._drift.gradient(values)
        return loss + DRIFT_WEIGHT * drift, descent - DRIFT_WEIGHT * gradient.nan_to_num(0, 0, 0)


def chance_score(positions: int) -> int:
    """At least three standard deviations of the score of random signs.

    One would be 1/√positions of the best if all gradients were as large. Real ones are uneven,
    which makes it two to three times that.
    """
    return min(round(10 * BEST_SCORE / math.sqrt(positions)), BEST_SCORE // 10)


def in_units(bank: Bank) -> Tensor:
    return torch.from_numpy(bank.values / MICRO).float()
