"""From one gradient a round to a prior: momentum, a step size, and signs.

The network as a whole then runs signSGD with a majority vote (Bernstein et al. 2019, arXiv
1810.05291). There are no local steps, in which each agent would drift towards its own labels.
"""

import math

import numpy as np
import torch
from torch import Tensor

from priorchain.member.kinds.adapter.basis import Basis
from priorchain.member.kinds.adapter.judging import in_units
from priorchain.priors import MICRO, Bank, Prior
from priorchain.priors.layout import USUAL_RANK

MOMENTUM = 0.7
# Validators choose the strength that gains most at once, which is too timid in the long run. A
# gradient taken where the bank is heading (Nesterov's) gives a step that they can take further.
LOOK_AHEAD, HEADING_DECAY = 1.0, 0.5

FIRST_STEP, LEAST_STEP, MOST_STEP = 0.009, 0.0005, 0.05
# The step follows the accepted ones slowly, and stays above them: their noise must not stall it.
_HEADROOM, _FOLLOWING = 2.0, 0.15


def first_step(rank: int) -> float:
    """A layer's output moves by the step times √rank."""
    return FIRST_STEP * math.sqrt(min(USUAL_RANK / rank, 1))


class Optimiser:
    """It sees only the public bank and the gradients that it is given."""

    def __init__(self, basis: Basis, step: float) -> None:
        self._basis, self.step = basis, step
        self.momentum: Tensor = torch.zeros(basis.layout.shape)
        self._heading, self._proposed = torch.zeros(2, *basis.layout.shape)
        self._last_values: Tensor | None = None

    def observe(self, aggregate: Prior) -> None:
        # At the agent's own step, so that a rejected aggregate of a huge scale cannot mislead it.
        self._proposed = self.step * torch.from_numpy(aggregate.signs())

    def look_ahead(self, bank: Bank) -> Tensor:
        """Begin a round. It returns the values at which to take the gradient."""
        last, values = self._last_values, in_units(bank)
        self._last_values = values
        if last is not None:
            self._follow(moved := values - last)
            # It looks past a rejected step too, or the same one would be proposed for ever.
            latest = moved if moved.any() else self._proposed
            self._heading = HEADING_DECAY * self._heading + latest
        self._proposed = torch.zeros_like(values)
        return values.add(self._heading, alpha=LOOK_AHEAD)

    def direction(self, gradient: Tensor) -> Tensor:
        """The round's update at full precision. Each layer's has a mean square of 1."""
        # Every round has an equal say, though the first gradients are many times larger.
        self.momentum = MOMENTUM * self.momentum - _unit(gradient.nan_to_num(0, 0, 0))
        return orthogonalised(self._basis, self.momentum)

    def prior(self, direction: Tensor) -> Prior:
        # Never 0, even in the padding: nodes count a vote with no abstentions much faster.
        signs = np.where(direction.numpy() < 0, -1, 1)
        return Prior.from_signs(signs, [round(self.step * MICRO)] * len(signs))

    def _follow(self, moved: Tensor) -> None:
        """Size the next step from how far the last round moved the bank."""
        step = self.step
        # A rejection says that even a quarter of the step was too much.
        accepted = float(moved.abs().sum() / moved.count_nonzero()) if moved.any() else step / 4
        step *= (_HEADROOM * accepted / step) ** _FOLLOWING
        self.step = min(max(step, LEAST_STEP), MOST_STEP)


def orthogonalised(basis: Basis, descent: Tensor) -> Tensor:
    """As in Muon: B's rows are made orthogonal, so one strong feature cannot set every sign."""
    direction = descent.clone()
    for up in basis.up(direction).values():
        up.copy_(_unit(_with_orthogonal_rows(up)))
    return direction


def _unit(tensor: Tensor) -> Tensor:
    return tensor / tensor.square().mean().sqrt().clamp(min=torch.finfo().tiny)


def _with_orthogonal_rows(up: Tensor) -> Tensor:
    powers, mixes = torch.linalg.eigh((up @ up.T).double())
    damped = (powers + 1e-3 * powers.mean()).clamp(min=torch.finfo().tiny)
    return torch.as_tensor((mixes / damped.sqrt() @ mixes.T).float() @ up)
