"""An agent with differential privacy: each round is one step of DP-SGD.

The text reaches a prior only through the noisy sum. Everything after it is post-processing, and
whether the agent sends a prior depends only on its budget and on the chain.
"""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.learning import PATIENCE, State
from priorchain.member.kinds.adapter.optimiser import Optimiser
from priorchain.member.privacy.mechanism import Draw, Mechanism, clipped
from priorchain.member.privacy.units import Sampler, summed_by_unit
from priorchain.priors import Bank, Prior

CLIP = 10.0
_GENERAL_EXAMPLES = 24  # a constant, since the size of a batch is private
_GENERAL_WEIGHT = 6.0  # of each one's clipped gradient, where a unit's weighs 1


class PrivateLearner:
    """Call it once a round."""

    def __init__(
        self, adapted: AdaptedModel, sample: Sampler, draw: Draw, state_file: Path | None = None
    ) -> None:
        self._adapted, self._sample, self._draw = adapted, sample, draw
        self._state_file, self._chance = state_file, np.random.default_rng()
        self._optimiser = Optimiser(adapted.basis, State.kept_in(state_file).step)

    def __call__(self, bank: Bank) -> Prior | None:
        if not (mechanism := self._draw()):
            return None
        ahead = self._optimiser.look_ahead(bank)
        if self._state_file:
            State(step=self._optimiser.step).save(self._state_file, overwrite=True)
        total = self.noisy_sum(mechanism, ahead) + self._general_pull(ahead)
        padded = torch.from_numpy(np.pad(total, (0, ahead.numel() - len(total))))
        return self._optimiser.prior(self._optimiser.direction(padded.float().view(ahead.shape)))

    def observe(self, aggregate: Prior) -> None:
        self._optimiser.observe(aggregate)

    def noisy_sum(self, mechanism: Mechanism, values: Tensor) -> NDArray[np.float64]:
        total = mechanism.noise(self._adapted.basis.layout.positions)
        gradients = summed_by_unit(
            self._sample(mechanism.samples),
            lambda examples: self._adapted.each_gradient(examples, values),
        )
        for gradient in gradients:
            total += self.contribution(gradient)
        return total

    def contribution(self, gradient: Tensor) -> NDArray[np.float64]:
        return clipped(gradient.numpy(), CLIP)

    def is_exhausted(self, fruitless_rounds: int) -> bool:
        return fruitless_rounds >= PATIENCE

    def _general_pull(self, values: Tensor) -> NDArray[np.float64] | float:
        """The schema's ordinary chats are public, so they need no noise."""
        general = self._adapted.basis.general
        chosen = [general[at] for at in self._chance.permutation(len(general))[:_GENERAL_EXAMPLES]]
        pulls = self._adapted.each_gradient(chosen, values, towards_base=True) if chosen else ()
        return _GENERAL_WEIGHT * sum(map(self.contribution, pulls), 0.0)
