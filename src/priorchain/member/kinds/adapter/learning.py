"""An honest agent of an adapter schema, which reads on through its text round by round."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field
from torch import Tensor

from priorchain.chain.file_model import FileModel
from priorchain.member.batches import stream
from priorchain.member.batches.examples import Example
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.drift import CHATS_AT_ONCE, Drift
from priorchain.member.kinds.adapter.optimiser import (
    FIRST_STEP,
    LEAST_STEP,
    MOST_STEP,
    Optimiser,
    first_step,
)
from priorchain.priors import Bank, Prior

GENERAL_SHARE, GENERAL_WEIGHT = 0.5, 3.0  # of a round's examples, and of its loss

PATIENCE = 8  # rounds in a row that change nothing, before an agent rests
_ROUNDS_PER_PASS, _LEAST_TOKENS, _MOST_TOKENS = 15, 256, 32_768


class State(FileModel):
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
        if state_file and state_file.exists():
            self.state = old = State.load(state_file)
        else:
            self.state = old = State(step=first_step(adapted.basis.layout.rank))
        if old.text_id != text.id:
            # A cursor is a hash, so it holds in any text. One that grows must not start over.
            self.state = State(text_id=text.id, cursor=old.cursor, step=old.step)
        self._optimiser = Optimiser(adapted.basis, old.step)
        self._chance = np.random.default_rng(list(bytes.fromhex(text.id + self.state.cursor)))

    def __call__(self, bank: Bank) -> Prior | None:
        direction = self.direction(bank)
        return self._optimiser.prior(direction) if direction.any() else None

    def observe(self, aggregate: Prior) -> None:
        self._optimiser.observe(aggregate)

    def direction(self, bank: Bank) -> Tensor:
        """The round's update at full precision."""
        ahead, step = self._optimiser.look_ahead(bank), self._optimiser.step
        examples, cursor = self._text.take(bytes.fromhex(self.state.cursor), self._round_tokens)
        gradient = self._gradient(examples, ahead)
        read = self.state.tokens_read + stream.size(examples)
        self.state = State(text_id=self._text.id, cursor=cursor.hex(), tokens_read=read, step=step)
        if self._state_file:
            self.state.save(self._state_file, overwrite=True)
        return self._optimiser.direction(gradient)

    def is_exhausted(self, fruitless_rounds: int) -> bool:
        return fruitless_rounds >= PATIENCE and self.state.tokens_read >= self._text.tokens

    def _gradient(self, examples: list[Example], values: Tensor) -> Tensor:
        adapted, general = self._adapted, self._adapted.basis.general
        _, gradient = adapted.gradient(list(adapted.pack(examples)), values)
        if general and values.any():
            count = max(round(GENERAL_SHARE * len(examples)), 2)
            chosen = [general[at] for at in self._chance.permutation(len(general))[:count]]
            for start in range(0, len(chosen), CHATS_AT_ONCE):
                some = chosen[start : start + CHATS_AT_ONCE]
                _, pull = Drift(adapted, some).gradient(values)
                gradient += GENERAL_WEIGHT * len(some) / len(chosen) * pull
        return gradient
