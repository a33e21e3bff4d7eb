"""A validator's two measurements, in micro-nats per token."""

import torch

from priorchain.aggregation import dequantize
from priorchain.member.kinds.logits.reading import Reading
from priorchain.priors import MICRO, Prior
from priorchain.priors.voting import STRENGTHS


def score(holdout: Reading, prior: Prior, probe: int) -> int:
    """The gain of a prior's signs at the probe size.

    It is the signs that vote: at its own scale, a prior could hide bad ones by being tiny.
    """
    (gain,) = holdout.gains(torch.from_numpy(prior.signs()) * (probe / MICRO))
    return round(gain * MICRO)


def appraise(holdout: Reading, delta: torch.Tensor | Prior) -> list[int]:
    """The gain at each of the protocol's strengths."""
    delta = dequantize(delta) if isinstance(delta, Prior) else delta
    gains = holdout.gains(delta, [quarters / 4 for quarters in STRENGTHS])
    return [round(gain * MICRO) for gain in gains]


def chance_score(probe: int) -> int:
    """Scores grow with the probe. Those of random signs deviate by about a fifteenth of it."""
    return max(probe // 7, 1)
