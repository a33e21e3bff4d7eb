"""A validator with differential privacy: each ballot is a noisy mean of clipped gains."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from priorchain.aggregation import dequantize
from priorchain.member.batches.examples import Example
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.judging import BEST_SCORE, in_units
from priorchain.member.privacy.curator import Curator, Measure, Vector
from priorchain.member.privacy.mechanism import clipped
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

    def __init__(self, adapted: AdaptedModel, curator: Curator) -> None:
        self._adapted, self._curator = adapted, curator

    def has_room(self) -> bool:
        return self._curator.allowance.has_room()

    def score(self, bank: Bank, priors: list[Prior]) -> list[int] | None:
        size = self._adapted.basis.layout.positions
        signs = [torch.from_numpy(prior.signs()).ravel()[:size] for prior in priors]

        def shares(gradient: Tensor) -> Tensor:
            return -torch.stack([one.float() @ gradient for one in signs]) / gradient.abs().sum()

        found = self._noisy_mean(
            lambda examples: self._adapted.each_gradient(examples, in_units(bank)),
            shares,
            size=len(priors),
            length=SHARE_CLIP * math.sqrt(len(priors)),
        )
        if found is None:
            return None
        means, deviation = found
        return [round(BEST_SCORE * beyond_noise(mean, deviation)) for mean in means]

    def appraise(self, bank: Bank, aggregate: Prior) -> list[int] | None:
        """A parabola through the gains at strengths 1 and 2. It promises no more beyond them."""
        points = [in_units(bank) + strength * dequantize(aggregate) for strength in (0, 1, 2)]
        found = self._noisy_mean(
            lambda examples: self._each_loss(examples, points),
            lambda sums: (sums[1] - sums[2:]) / sums[0],
            size=2,
            length=GAIN_CLIP,
        )
        if found is None:
            return None
        (at_1, at_2), _ = found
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
        self, measure: Measure, of_unit: Callable[[Tensor], Tensor], *, size: int, length: float
    ) -> tuple[list[float], float] | None:
        """The mean over the units, each clipped to `length`; and the deviation of its noise."""
        weight = math.sqrt(1 - _COUNTING**2)

        def with_count(own: Tensor) -> Vector:
            return np.append(weight * clipped(of_unit(own).numpy(), length), _COUNTING)

        release = self._curator.release(size + 1, measure, with_count)
        if release is None:
            return None
        # Counting too few would inflate every score, so it errs towards too many.
        count = max(release.total[size], _COUNTING) + 2 * release.deviation
        scale = float(length * _COUNTING / (weight * count))
        return (scale * release.total[:size]).tolist(), scale * release.deviation


def beyond_noise(share: float, deviation: float) -> float:
    """A share of the best gain, from −1 to 1, with no more harm than noise could not explain."""
    safe = max(share, min(share + MARGIN * deviation, 0))
    return min(max(safe, -1), 1)
