"""A text as the model saw it, reduced to what a prior can change.

A prior moves only the candidates' logits, by a linear function of the features. So the features,
the candidates' probabilities and the total of all other tokens give the exact loss under any bank,
and no token has to pass through the model twice.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from priorchain.member.kinds.logits.basis import Basis
from priorchain.member.models.language_model import Pass
from priorchain.priors import MICRO, Bank
from priorchain_ledger import Reason, Rejected

_BLOCK = 256  # tokens at a time, so that temporaries stay in the cache
_LEAST = torch.finfo().tiny


@dataclass(frozen=True)
class Reading:
    features: Tensor  # [tokens, elements]
    log_probs: Tensor  # [tokens, candidates + 1]; the last column is every other token together
    columns: Tensor  # [tokens]: the column of the token that came next
    within: Tensor  # [tokens]: that token's log-probability within its column
    documents: Tensor  # [tokens]

    @classmethod
    def of(cls, passes: Iterable[Pass], basis: Basis, candidates: Sequence[int]) -> Self:
        index = torch.tensor(candidates)
        return cls.join([cls._of_one(one, basis, index) for one in passes])

    @classmethod
    def join(cls, readings: Sequence[Self]) -> Self:
        if not readings:
            raise Rejected(Reason.BAD_FILE, "the text has no usable token: it is too short")
        return cls(*(torch.cat([getattr(r, f.name) for r in readings]) for f in fields(cls)))

    @classmethod
    def _of_one(cls, one: Pass, basis: Basis, candidates: Tensor) -> Self:
        candidates = candidates.to(one.logits.device)
        # Finite even when every token is a candidate.
        others = [
            rows.index_fill(1, candidates, -1e4).logsumexp(dim=1) for rows in one.logits.split(8)
        ]
        logits = torch.column_stack([one.logits[:, candidates], torch.cat(others)])
        columns = _renumber(one.targets, candidates, one.logits.shape[1])
        within = _pick(one.logits, one.targets) - _pick(logits, columns)
        return cls(
            basis.features(one.hidden.cpu()),
            logits.log_softmax(dim=1).cpu(),
            columns.cpu(),
            within.cpu(),
            torch.full((len(columns),), one.document),
        )

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def candidate_tokens(self) -> int:
        """How many of the text's tokens are candidates."""
        return int((self.columns < self.log_probs.shape[1] - 1).sum())

    @cached_property
    def probs(self) -> Tensor:
        return self.log_probs.exp()

    def document_counts(self) -> Tensor:
        """[candidates]: in how many documents each one came next."""
        pairs = torch.stack([self.columns, self.documents]).unique(dim=1)
        return torch.bincount(pairs[0], minlength=self.log_probs.shape[1])[:-1]

    def log_mass(self) -> Tensor:
        """[candidates + 1]: how often the model expects each column in the whole text."""
        return self.log_probs.logsumexp(dim=0)

    def losses(self) -> Tensor:
        """[tokens], in nats."""
        return -(_pick(self.log_probs, self.columns) + self.within).double()

    def loss(self) -> float:
        return float(self.losses().mean())

    def rows(self, index: Tensor) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    def narrowed(self, candidates: Tensor) -> Self:
        """With only these columns, in increasing order: enough for what moves no others."""
        if len(candidates) == self.log_probs.shape[1] - 1:
            return self
        is_other = torch.ones(self.log_probs.shape[1]).index_fill(0, candidates, 0)
        others = (self.probs @ is_other).clamp(min=_LEAST).log()
        log_probs = torch.column_stack([self.log_probs.index_select(1, candidates), others])
        columns = _renumber(self.columns, candidates, len(is_other))
        within = self.within + _pick(self.log_probs, self.columns) - _pick(log_probs, columns)
        return replace(self, log_probs=log_probs, columns=columns, within=within)

    def perplexity(self) -> float:
        return math.exp(self.loss())

    def with_bank(self, bank: Bank) -> Self:
        return self.shifted(in_nats(bank))

    def shifted(self, delta: Tensor) -> Self:
        """The reading of the model with delta[elements, candidates] added."""
        log_probs = torch.addmm(self.log_probs, self.features, _pad(delta))
        for rows in log_probs.split(_BLOCK):
            rows.copy_(rows.log_softmax(dim=1))
        return replace(self, log_probs=log_probs)

    def gains(self, delta: Tensor, strengths: Sequence[float] = (1.0,)) -> list[float]:
        """The drop in loss, in nats per token, from adding delta at each strength."""
        (moved,) = delta.any(dim=0).nonzero().T
        totals, delta = [0.0] * len(strengths), _pad(delta[:, moved])
        for features, log_probs, columns in self.narrowed(moved)._blocks():
            shift = features @ delta
            for index, strength in enumerate(strengths):
                after = torch.add(log_probs, shift, alpha=strength).log_softmax(dim=1)
                totals[index] += float((_pick(after, columns) - _pick(log_probs, columns)).sum())
        return [total / len(self) for total in totals]

    def derivatives(self, towards: Self | None = None) -> tuple[Tensor, Tensor]:
        """The log-likelihood's gradient and diagonal curvature, each [elements, candidates].

        With `towards`, another reading of this text, its predictions stand in for what came next.
        """
        residuals = -self.probs
        if towards is None:
            residuals[torch.arange(len(self)), self.columns] += 1
        else:
            residuals += towards.probs
        curvature = self.features.square().T @ (self.probs * (1 - self.probs))
        return (self.features.T @ residuals)[:, :-1], curvature[:, :-1]

    def _blocks(self) -> Iterator[tuple[Tensor, ...]]:
        parts = (self.features, self.log_probs, self.columns)
        return zip(*(part.split(_BLOCK) for part in parts), strict=True)


def in_nats(bank: Bank) -> Tensor:
    return torch.from_numpy(bank.values / MICRO).float()


def _renumber(indices: Tensor, kept: Tensor, count: int) -> Tensor:
    """Each index's place among `kept`, or the place after them."""
    places = kept.new_full((count,), len(kept))
    places[kept] = torch.arange(len(kept), device=kept.device)
    return places[indices]


def _pick(rows: Tensor, columns: Tensor) -> Tensor:
    return rows.gather(1, columns[:, None])[:, 0]


def _pad(delta: Tensor) -> Tensor:
    """The other tokens' column never moves."""
    return torch.nn.functional.pad(delta, (0, 1))
