"""Fitting a 1-bit prior: the gradient's signs, where the text gives evidence for them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from priorchain.aggregation import quantize
from priorchain.member.kinds.logits import DEFAULT_MIN_DOCUMENTS
from priorchain.member.kinds.logits.reading import Reading, in_nats
from priorchain.priors import Bank, Prior

DEAD_ZONE = 0.3  # in standard errors: the vote, not each agent, is what removes noise
STEP = 0.05  # of a Newton step: the diagonal ignores that all features move a logit at once
# The general text's weight, against the agent's own. Pulling back as hard as it resists overshoots.
GENERAL_PULL, GENERAL_CURVATURE_WEIGHT = 1.5, 3.0

# Added to the curvature, so that a rare token takes no huge step. It grows with the text, so that
# a long text's prior is no denser than the one that the schema's probe was checked for.
_DAMPING, _DAMPING_TOKENS = 3.0, 2_000
_BASELINE_SIMILARITY = 10  # shared among all candidates, which are alike in belonging to the domain


@dataclass(frozen=True)
class Background:
    """What all agents of a schema know alike."""

    similarity: Tensor  # [candidates, candidates]
    general: Reading | None


def similarity(embeddings: Tensor) -> Tensor:
    """How much evidence for one token says about another, from their rows of the output layer."""
    rows = embeddings.float().cpu()
    rows = torch.nn.functional.normalize(rows - rows.mean(dim=0), dim=1)
    return (
        (rows @ rows.T)
        .relu_()
        .square_()
        .add_(_BASELINE_SIMILARITY / max(len(rows), 1_024))
        .fill_diagonal_(0)
    )


def damping(text: Reading) -> float:
    return _DAMPING * max(1.0, len(text) / _DAMPING_TOKENS)


class Learner:
    """One agent's text. Called with a bank, it fits what the bank still gets wrong, if anything.

    A token in fewer than `min_documents` documents gets no sign: as a target it counts as "some
    other token". Unseen tokens get none either, or silence would give it away. As context it still
    shapes the features of the tokens after it, and so their signs.
    A `min_documents` of 1 lifts the guard.
    """

    def __init__(
        self, text: Reading, background: Background, min_documents: int = DEFAULT_MIN_DOCUMENTS
    ) -> None:
        self.text, self._background = text, background
        self.is_shared = (text.document_counts() >= min_documents) | (min_documents <= 1)

    def __call__(self, bank: Bank) -> Prior | None:
        prior = quantize(self.step(in_nats(bank)))
        return None if prior.is_empty else prior

    def step(self, bank: Tensor) -> Tensor:
        """What to add to bank[elements, candidates], before it is cut to one bit."""
        # All other columns can stay lumped together, which spares most of the work.
        (live,) = (self.is_shared | bank.any(dim=0)).nonzero().T
        gradient, curvature = self._derivatives(bank[:, live], live)
        evidence = gradient / curvature.sqrt() * self.is_shared[live]
        # Few agents see a rare token, so the median would drop it. They do see tokens like it.
        shrinkage = (damping(self.text) / curvature).sqrt()
        evidence += shrinkage * (evidence @ self._background.similarity[live][:, live])
        is_clear = (evidence.abs() > DEAD_ZONE) & self.is_shared[live]
        if self._background.general and len(bank) > 1:
            is_clear[0] = False  # the constant would move all text alike
        step = STEP * evidence / curvature.sqrt() * is_clear
        return torch.zeros_like(bank).index_copy(1, live, step)

    def _derivatives(self, bank: Tensor, live: Tensor) -> tuple[Tensor, Tensor]:
        gradient, curvature = self.text.narrowed(live).shifted(bank).derivatives()
        if self._background.general:
            general = self._background.general.narrowed(live)
            pull, general_curvature = general.shifted(bank).derivatives(towards=general)
            size = len(self.text) / len(general)
            gradient = gradient + GENERAL_PULL * size * pull
            curvature = curvature + GENERAL_CURVATURE_WEIGHT * size * general_curvature
        return gradient, curvature + damping(self.text)
