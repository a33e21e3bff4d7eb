"""An agent with differential privacy: each round is one step of DP-SGD.

It has a curator, and no records. Everything here is post-processing of the curator's noisy sums, so
whether it sends a prior, and at what scale, depends only on its budget and on the chain.
"""

import numpy as np
import torch
from torch import Tensor

from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.learning import PATIENCE
from priorchain.member.kinds.adapter.optimiser import Optimiser
from priorchain.member.privacy.curator import Curator, Vector
from priorchain.member.privacy.mechanism import clipped
from priorchain.priors import Bank, Prior
from priorchain.priors.layout import Layout

CLIP = 10.0
# Features that were chosen for noise bear more of it, and so a larger step.
STEP, STEP_FOR_NOISE, LAST_SHARE = 0.012, 0.02, 0.15
_GENERAL_EXAMPLES = 24  # a constant, since the size of a batch is private
_GENERAL_WEIGHT = 6.0  # of each one's clipped gradient, where a unit's weighs 1


def scheduled_step(layout: Layout, share_spent: float) -> float:
    """It holds for half of the budget, and then falls, so that the last rounds average the noise.

    Validators cannot steer it, as they do without privacy: their own noise hides a round's gain.
    """
    fallen = max(2 * share_spent - 1, 0)
    return (STEP_FOR_NOISE if layout.for_noise else STEP) * (1 - (1 - LAST_SHARE) * fallen)


class PrivateLearner:
    """Call it once a round."""

    def __init__(self, adapted: AdaptedModel, curator: Curator) -> None:
        self._adapted, self._curator, self._chance = adapted, curator, np.random.default_rng()
        self._optimiser = Optimiser(adapted.basis, STEP)

    @property
    def step(self) -> float:
        return scheduled_step(self._adapted.basis.layout, self._curator.allowance.share_spent())

    @property
    def descent(self) -> Tensor:
        """Which way its records pull, as far as its releases so far show."""
        return self._optimiser.momentum

    def __call__(self, bank: Bank) -> Prior | None:
        ahead = self._optimiser.look_ahead(bank)
        release = self._curator.release(
            size=self._adapted.basis.layout.positions,
            measure=lambda examples: self._adapted.each_gradient(examples, ahead),
            as_vector=lambda gradient: np.divide(gradient.numpy(), CLIP, dtype=np.float64),
        )
        if release is None:
            return None
        total = release.total + self._general_pull(ahead)
        padded = torch.from_numpy(np.pad(total, (0, ahead.numel() - len(total))))
        self._optimiser.step = self.step
        return self._optimiser.prior(self._optimiser.direction(padded.float().view(ahead.shape)))

    def forget(self) -> None:
        self._optimiser = Optimiser(self._adapted.basis, STEP)

    def has_room(self) -> bool:
        return self._curator.allowance.has_room()

    def observe(self, aggregate: Prior) -> None:
        self._optimiser.observe(aggregate)

    def is_exhausted(self, fruitless_rounds: int) -> bool:
        return fruitless_rounds >= PATIENCE

    def _general_pull(self, values: Tensor) -> Vector | float:
        """The schema's ordinary chats are public, so they need no noise."""
        general = self._adapted.basis.general
        chosen = [general[at] for at in self._chance.permutation(len(general))[:_GENERAL_EXAMPLES]]
        pulls = self._adapted.each_gradient(chosen, values, towards=0 * values) if chosen else ()
        return _GENERAL_WEIGHT * sum((clipped(pull.numpy(), CLIP) for pull in pulls), 0.0)
