"""A validator with differential privacy: each ballot is a noisy mean of clipped gains."""

import math
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from priorchain.aggregation import dequantize
from priorchain.member.batches.examples import Example
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.judging import BEST_SCORE, in_units
from priorchain.member.privacy.mechanism import Draw, Mechanism, clipped
from priorchain.member.privacy.units import Sampler, summed_by_unit
from priorchain.priors import MICRO, Bank, Prior
from priorchain.priors.voting import STRENGTHS

# One unit's scores are clipped to this root mean square, as shares of the best gain.
SHARE_CLIP = 0.2
GAIN_CLIP = 0.5  # nats per token, for its gains at strengths 1 and 2
# A harmful score is reported only as far as it exceeds this many deviations of the noise. So
# noise alone turns a ballot against a prior once in 3 million scores.
MARGIN = 5.0
_COUNTING = 0.25  # the part of each unit's vector that counts it, since the count is private too


class PrivateJudge:
    """It abstains once its budget is spent."""

    def __init__(self, adapted: AdaptedModel, sample: Sampler, draw: Draw) -> None:
        self._adapted, self._sample, self._draw = adapted, sample, draw

    def score(self, bank: Bank, priors: list[Prior]) -> list[int] | None:
        if not (mechanism := self._draw()):
            return None
        size = self._adapted.basis.layout.positions
        signs = [torch.from_numpy(prior.signs()).ravel()[:size] for prior in priors]
        gradients = summed_by_unit(
            self._sample(mechanism.samples),
            lambda examples: self._adapted.each_gradient(examples, in_units(bank)),
        )
        shares = (
            -torch.stack([one.float() @ own for one in signs]) / own.abs().sum()
            for own in gradients
        )
        length = SHARE_CLIP * math.sqrt(len(priors))
        means, deviation = _noisy_mean(mechanism, shares, len(priors), length)
        safe = (max(mean, min(mean + MARGIN * deviation, 0)) for mean in means)
        return [round(BEST_SCORE * min(max(share, -1), 1)) for share in safe]

    def appraise(self, bank: Bank, aggregate: Prior) -> list[int] | None:
        """A parabola through the gains at strengths 1 and 2. It promises no more beyond them."""
        if not (mechanism := self._draw()):
            return None
        points = [in_units(bank) + strength * dequantize(aggregate) for strength in (0, 1, 2)]
        sums = summed_by_unit(
            self._sample(mechanism.samples), lambda some: self._each_loss(some, points)
        )
        gains = ((own[1] - own[2:]) / own[0] for own in sums)
        (at_1, at_2), _ = _noisy_mean(mechanism, gains, 2, GAIN_CLIP)
        curvature = at_1 - at_2 / 2
        parabola = {q: (at_1 + curvature) * q / 4 - curvature * (q / 4) ** 2 for q in STRENGTHS}
        return [round(MICRO * (min(g, at_2) if q > 8 else g)) for q, g in parabola.items()]

    def _each_loss(self, examples: Iterable[Example], points: Sequence[Tensor]) -> Iterator[Tensor]:
        """For each example: how many tokens it learns, and their summed loss at each point."""
        for pack in self._adapted.pack(examples):
            losses = torch.stack([self._adapted.predict([pack], one).losses for one in points])
            if len(pack.examples) > 1 and not losses.isfinite().all():
                # A mask does not keep one example's overflow from the others.
                for example in pack.examples:
                    yield from self._each_loss([example], points)
                continue
            rows = torch.cat([torch.ones_like(losses[:1]), losses])
            sizes = [sum(example.learned) for example in pack.examples]
            yield from (own.sum(dim=1) for own in rows.split(sizes, dim=1))


def _noisy_mean(
    mechanism: Mechanism, vectors: Iterable[Tensor], size: int, length: float
) -> tuple[list[float], float]:
    """The mean, and the standard deviation of its noise."""
    weight = math.sqrt(1 - _COUNTING**2)
    total = mechanism.noise(size + 1)
    for vector in vectors:
        total[:size] += weight * clipped(vector.numpy(), length)
        total[size] += _COUNTING
    # Counting too few would inflate every score, so it errs towards too many.
    count = max(total[size], _COUNTING) + 2 * mechanism.noise_multiplier
    scale = float(length * _COUNTING / (weight * count))
    return (scale * total[:size]).tolist(), scale * mechanism.noise_multiplier
