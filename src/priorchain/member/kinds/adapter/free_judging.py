"""How a private agent votes with what it has already paid for. It costs no privacy."""

import numpy as np
import torch

from priorchain.member.kinds.adapter.judging import BEST_SCORE
from priorchain.member.kinds.adapter.private_judging import beyond_noise
from priorchain.member.kinds.adapter.private_learning import PrivateLearner
from priorchain.priors import MICRO, Bank, Prior
from priorchain.priors.voting import STRENGTHS

_LEEWAY = 1.25  # members who joined a round apart are a little apart in their schedules


class FreeJudge:
    def __init__(self, learner: PrivateLearner, min_gain: int) -> None:
        self._learner, self._min_gain = learner, min_gain

    def score(self, bank: Bank, priors: list[Prior]) -> list[int]:
        """How far each prior's signs agree with the agent's own noisy gradients."""
        descent = self._learner.descent.ravel()
        steepest = max(float(descent.abs().sum()), torch.finfo().tiny)
        deviation = float(descent.norm()) / steepest  # of the share that random signs get
        signs = (torch.from_numpy(prior.signs()).ravel().float() for prior in priors)
        shares = (float(one @ descent) / steepest for one in signs)
        return [round(BEST_SCORE * beyond_noise(share, deviation)) for share in shares]

    def appraise(self, bank: Bank, aggregate: Prior) -> list[int]:
        """A vote for the scheduled step, and no measurement.

        It gives the least gain that the schema accepts to the largest strength, up to 1, that
        keeps the aggregate within that step. If none does, it votes against them all.
        """
        size = float(np.max(aggregate.scales)) / MICRO
        within = [q for q in STRENGTHS if q <= 4 and size * q / 4 <= _LEEWAY * self._learner.step]
        chosen = max(within, default=None)
        return [self._min_gain if quarters == chosen else 0 for quarters in STRENGTHS]
