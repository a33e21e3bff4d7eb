"""An honest agent of an adapter schema: one gradient a round, with momentum, cut to its signs.

The network as a whole then runs signSGD with a majority vote (Bernstein et al. 2019, arXiv
1810.05291). There are no local steps, in which each agent would drift towards its own labels.
"""

from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from priorchain.chain.documents import Document
from priorchain.model import stream
from priorchain.model.adapter.adapted import AdaptedModel
from priorchain.model.adapter.judging import in_units
from priorchain.model.examples import Example
from priorchain.priors import MICRO, Bank, Prior

MOMENTUM = 0.7
# Validators choose the strength that gains most at once, which is too timid in the long run. A
# gradient taken where the bank is heading (Nesterov's) gives a step that they can take further.
LOOK_AHEAD, HEADING_DECAY = 1.0, 0.5
GENERAL_SHARE, GENERAL_WEIGHT = 0.5, 2.0  # of a round's examples, and of its loss

FIRST_STEP, LEAST_STEP, MOST_STEP = 0.009, 0.0005, 0.05
# The step follows the accepted ones slowly, and stays above them: their noise must not stall it.
_HEADROOM, _FOLLOWING = 1.75, 0.15

PATIENCE = 8  # rounds in a row that change nothing, before an agent rests
_ROUNDS_PER_PASS, _LEAST_TOKENS, _MOST_TOKENS = 15, 256, 32_768


class State(Document):
    """What must outlast a restart. The momentum need not, as it is back within a few rounds."""

    version: Literal[1] = 1
    text_id: str = ""
    cursor: str = Field(default="", pattern="^([0-9a-f]{2})*$")
    tokens_read: int = Field(default=0, ge=0)
    step: float = Field(default=FIRST_STEP, ge=LEAST_STEP, le=MOST_STEP)


def usual_round_tokens(text: stream.Stream) -> int:
    return min(max(text.tokens // _ROUNDS_PER_PASS, _LEAST_TOKENS), _MOST_TOKENS)


class Learner:
    """Call it once a round. Each call trains on the next `round_tokens` of the text."""

    def __init__(
        self,
        adapted: AdaptedModel,
        text: stream.Stream,
        round_tokens: int | None = None,
        state_file: Path | None = None,
    ) -> None:
        self._adapted, self._text, self._state_file = adapted, text, state_file
        self._round_tokens = round_tokens or usual_round_tokens(text)
        self.state = State.load(state_file) if state_file and state_file.exists() else State()
        if self.state.text_id != text.id:
            self.state = State(text_id=text.id, step=self.state.step)
        self._momentum, self._heading = torch.zeros(2, *adapted.basis.layout.shape)
        self._last_values: Tensor | None = None
        self._chance = np.random.default_rng(list(bytes.fromhex(text.id + self.state.cursor)))

    def __call__(self, bank: Bank) -> Prior | None:
        direction = self.direction(bank)
        if not direction.any():
            return None
        # Never 0, even in the padding: nodes count a vote with no abstentions much faster.
        signs = np.where(direction.numpy() < 0, -1, 1)
        return Prior.from_signs(signs, [round(self.state.step * MICRO)] * len(signs))

    def direction(self, bank: Bank) -> Tensor:
        """The round's update at full precision. Each layer's has a mean square of 1."""
        values = in_units(bank)
        step = self._follow(values)
        examples, cursor = self._text.take(bytes.fromhex(self.state.cursor), self._round_tokens)
        gradient = self._gradient(examples, values + LOOK_AHEAD * self._heading)
        # Every round has an equal say, though the first gradients are many times larger.
        self._momentum = MOMENTUM * self._momentum - _unit(gradient.nan_to_num(0, 0, 0))
        read = self.state.tokens_read + stream.size(examples)
        self.state = State(text_id=self._text.id, cursor=cursor.hex(), tokens_read=read, step=step)
        if self._state_file:
            self.state.save(self._state_file, overwrite=True)
        direction: Tensor = self._momentum.clone()
        for up in self._adapted.basis.up(direction).values():
            up.copy_(_unit(_orthogonalised(up)))
        return direction

    def is_exhausted(self, fruitless_rounds: int) -> bool:
        return fruitless_rounds >= PATIENCE and self.state.tokens_read >= self._text.tokens

    def _follow(self, values: Tensor) -> float:
        """Note how the last round moved the bank, and size the next step from that."""
        last, self._last_values, step = self._last_values, values, self.state.step
        if last is None:
            return step
        moved = values - last
        self._heading = HEADING_DECAY * self._heading + moved
        # A rejection says that even a quarter of the step was too much.
        accepted = float(moved.abs().sum() / moved.count_nonzero()) if moved.any() else step / 4
        step *= (_HEADROOM * accepted / step) ** _FOLLOWING
        return min(max(step, LEAST_STEP), MOST_STEP)

    def _gradient(self, examples: list[Example], values: Tensor) -> Tensor:
        adapted, general = self._adapted, self._adapted.basis.general
        _, gradient = adapted.gradient(list(adapted.pack(examples)), values)
        if general and values.any():
            count = min(max(round(GENERAL_SHARE * len(examples)), 2), len(general))
            chosen = (general[at] for at in self._chance.permutation(len(general))[:count])
            _, pull = adapted.gradient(list(adapted.pack(chosen)), values, towards_base=True)
            gradient += GENERAL_WEIGHT * pull
        return gradient


def _unit(tensor: Tensor) -> Tensor:
    return tensor / tensor.square().mean().sqrt().clamp(min=torch.finfo().tiny)


def _orthogonalised(up: Tensor) -> Tensor:
    """As in Muon: B's rows are made orthogonal, so one strong feature cannot set every sign."""
    powers, mixes = torch.linalg.eigh((up @ up.T).double())
    damped = (powers + 1e-3 * powers.mean()).clamp(min=torch.finfo().tiny)
    return torch.as_tensor((mixes / damped.sqrt() @ mixes.T).float() @ up)
