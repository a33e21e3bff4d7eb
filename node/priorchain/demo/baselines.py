"""What the same text gives without the network, at the same effort and with the same holdouts."""

import torch
from torch import Tensor

from priorchain.model.logits import scoring
from priorchain.model.logits.fitting import damping
from priorchain.model.logits.reading import Reading
from priorchain.priors import Schema

_STEP = 0.006


def fit_directly(text: Reading, holdouts: list[Reading], schema: Schema, rounds: int) -> Tensor:
    """A bank in nats. As in the network, a round is one gradient and one appraisal.

    Nothing is sent, so the step stays at full precision. It is the gradient in standard errors,
    which beat both the 1-bit prior and the Newton step: a baseline should be hard to beat.
    """
    bank = torch.zeros(schema.shape)
    for _ in range(rounds):
        gradient, curvature = text.shifted(bank).derivatives()
        step = _STEP * gradient / (curvature + damping(text)).sqrt()
        shifted = [holdout.shifted(bank) for holdout in holdouts]
        if not (quarters := scoring.accepted_quarters(shifted, step, schema.rules.min_gain)):
            break
        bank += step * quarters / 4
    return bank
