"""A round without a ledger: the chain's arithmetic, for honest seats of equal stake."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from priorchain.aggregation import dequantize
from priorchain.model.logits import scoring
from priorchain.model.logits.reading import Reading
from priorchain.priors import Prior, Rules, aggregate_priors
from priorchain.priors.voting import median_gains, quality


@dataclass(frozen=True)
class Referee:
    holdouts: Sequence[Reading]
    rules: Rules

    def step(self, bank: Tensor, priors: Sequence[Prior]) -> Tensor:
        """What a round adds to the bank, in nats."""
        holdouts = [holdout.shifted(bank) for holdout in self.holdouts]
        ballots = [
            [scoring.score(h, prior, self.rules.probe) for prior in priors] for h in holdouts
        ]
        weights = [q if q >= self.rules.min_quality else 0 for q in map(quality, medians(ballots))]
        if not any(weights):
            return torch.zeros_like(bank)
        merged = dequantize(aggregate_priors(priors, weights, stakes=[1] * len(priors)))
        return merged * appraised_strength(holdouts, merged, self.rules)


def appraised_strength(holdouts: Sequence[Reading], merged: Tensor, rules: Rules) -> float:
    """Zero if the validators would reject it."""
    return scoring.accepted_quarters(holdouts, merged, rules.min_gain) / 4


def medians(ballots: Sequence[Sequence[int]]) -> list[int]:
    return median_gains(ballots, [1] * len(ballots))
