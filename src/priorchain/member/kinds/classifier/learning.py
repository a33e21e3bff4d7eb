"""An agent of a classifier. In every round it sends all its centroids, with new dither.

Where neither it nor the schema has privacy, it also sends a step of softmax regression. A label's
mean is not its best boundary, and those steps close the gap to a head on the pooled records.
"""

import math

import numpy as np
from numpy.typing import NDArray

from priorchain.member.kinds.classifier.basis import Floats
from priorchain.member.kinds.classifier.head import head_of
from priorchain.member.kinds.classifier.knowledge import Knowledge
from priorchain.member.kinds.classifier.votes import signs_for
from priorchain.priors import MAX_SCALE, MICRO, Bank, Prior

REFINING_ROUNDS = 12
_DITHER, _REFINING_DITHER = 0.5, 1.5
_MOMENTUM, _LAST_STEP = 0.5, 0.2  # the first is 1


class Learner:
    """Call it once a round."""

    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge, self._basis = knowledge, knowledge.basis
        self._chance = np.random.default_rng()
        self.rounds = REFINING_ROUNDS if self._basis.layout.is_refined else 1
        self.begin()

    def begin(self) -> None:
        layout = self._basis.layout
        self._steps, self._momentum = 0, np.zeros((len(layout.labels), layout.width))

    def knowledge_id(self) -> str:
        return self.knowledge.id()

    def __call__(self, bank: Bank) -> Prior:
        layout = self._basis.layout
        centroids = self.knowledge.centroids().vectors(self._chance)
        signs, scales = np.zeros(layout.shape, np.int8), np.zeros(layout.shape[0], np.int64)
        signs[layout.centroids] = self._signs(centroids, _DITHER)
        scales[layout.centroids] = _next_scale(bank.values[layout.centroids])
        if layout.is_refined:
            signs[layout.refinements] = self._signs(self._descent(bank), _REFINING_DITHER)
            step = 1 - (1 - _LAST_STEP) * min(self._steps / REFINING_ROUNDS, 1)
            scales[layout.refinements] = round(step * MICRO)
        self._steps += 1
        return Prior.from_signs(signs, scales)

    def _signs(self, vectors: Floats, dither: float) -> NDArray[np.int8]:
        return signs_for(vectors, self._basis.layout.rotations, dither, self._chance)

    def _descent(self, bank: Bank) -> Floats:
        """[labels, width]: Σ (one-hot − probabilities)ᵀ (feature, 1), in rows of about length 1."""
        layout = self._basis.layout
        self._momentum *= _MOMENTUM
        if bank.values[layout.centroids].any():  # against the names alone, it would be misled
            head = head_of(self._basis, bank.values / MICRO)
            for features, labels in self.knowledge.batches():
                errors = -head(features)  # [records, labels]
                errors[np.arange(len(labels)), labels] += 1
                self._momentum[:, : layout.features] += errors.T @ features
                self._momentum[:, -1] += errors.sum(axis=0) / 4
        usual = np.sqrt(np.square(self._momentum).sum(axis=1).mean())
        return np.asarray(self._momentum / max(usual, 1e-12))


def _next_scale(centroids: NDArray[np.int64]) -> int:
    """About the square of the round's number. Later rounds know more, so they weigh more."""
    return min(max(math.ceil((3 * int(abs(centroids).max())) ** (2 / 3)), 1), MAX_SCALE)
