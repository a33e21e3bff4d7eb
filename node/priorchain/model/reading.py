"""A text as the model saw it, reduced to what a prior can change.

A prior moves only the candidates' logits, by a linear function of the features. So the features,
the candidates' probabilities and the total of all other tokens give the exact loss under any bank,
and no token has to pass through the model twice.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from priorchain.model.basis import Basis
from priorchain.model.language_model import LanguageModel, OnTokens, Pass, Passage
from priorchain.priors import MICRO, Bank, Schema
from priorchain_ledger import Reason, Rejected

_BLOCK = 256  # tokens at a time, so that temporaries stay in the cache


@dataclass(frozen=True)
class Reading:
    features: Tensor  # [tokens, elements]
    log_probs: Tensor  # [tokens, candidates + 1]; the last column is every other token together
    columns: Tensor  # [tokens]: the column of the token that came next
    within: Tensor  # [tokens]: that token's log-probability within its column

    @classmethod
    def of(cls, passes: Iterable[Pass], basis: Basis, candidates: Sequence[int]) -> Self:
        index = torch.tensor(candidates)
        return cls.join([cls._of_one(one, basis, index) for one in passes])

    @classmethod
    def join(cls, readings: Sequence[Self]) -> Self:
        if not readings:
            raise Rejected(Reason.BAD_FILE, "the text has no usable token: it is too short")
        parts = zip(*(vars(reading).values() for reading in readings), strict=True)
        return cls(*map(torch.cat, parts))

    @classmethod
    def _of_one(cls, one: Pass, basis: Basis, candidates: Tensor) -> Self:
        # Finite even when every token is a candidate.
        others = [
            rows.index_fill(1, candidates, -1e4).logsumexp(dim=1) for rows in one.logits.split(8)
        ]
        logits = torch.column_stack([one.logits[:, candidates], torch.cat(others)])
        column_of = torch.full(one.logits.shape[1:], len(candidates))
        column_of[candidates] = torch.arange(len(candidates))
        columns = column_of[one.targets]
        within = _pick(one.logits, one.targets) - _pick(logits, columns)
        return cls(basis.features(one.hidden), logits.log_softmax(dim=1), columns, within)

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def candidate_tokens(self) -> int:
        """How many of the text's tokens are candidates."""
        return int((self.columns < self.log_probs.shape[1] - 1).sum())

    def loss(self) -> float:
        """Nats per token."""
        return -float((_pick(self.log_probs, self.columns) + self.within).double().mean())

    def perplexity(self) -> float:
        return math.exp(self.loss())

    def with_bank(self, bank: Bank) -> Self:
        return self.shifted(torch.from_numpy(bank.values / MICRO).float())

    def shifted(self, delta: Tensor) -> Self:
        """The reading of the model with delta[elements, candidates] added."""
        log_probs = torch.addmm(self.log_probs, self.features, _pad(delta))
        for rows in log_probs.split(_BLOCK):
            rows.copy_(rows.log_softmax(dim=1))
        return replace(self, log_probs=log_probs)

    def gains(self, delta: Tensor, strengths: Sequence[float] = (1.0,)) -> list[float]:
        """The drop in loss, in nats per token, from adding delta at each strength."""
        totals, delta = [0.0] * len(strengths), _pad(delta)
        for features, log_probs, columns in self._blocks():
            shift = features @ delta
            for index, strength in enumerate(strengths):
                moved = torch.add(log_probs, shift, alpha=strength).log_softmax(dim=1)
                totals[index] += float((_pick(moved, columns) - _pick(log_probs, columns)).sum())
        return [total / len(self) for total in totals]

    def derivatives(self) -> tuple[Tensor, Tensor]:
        """The log-likelihood's gradient and diagonal curvature, each [elements, candidates]."""
        gradient, curvature = torch.zeros(2, self.features.shape[1], self.log_probs.shape[1])
        for features, log_probs, columns in self._blocks():
            probs = log_probs.exp()
            curvature.addmm_(features.square().T, probs * (1 - probs))
            probs[torch.arange(len(columns)), columns] -= 1
            gradient.addmm_(features.T, probs, alpha=-1)
        return gradient[:, :-1], curvature[:, :-1]

    def _blocks(self) -> Iterator[tuple[Tensor, ...]]:
        parts = (self.features, self.log_probs, self.columns)
        return zip(*(part.split(_BLOCK) for part in parts), strict=True)


def read_for_schema(
    model: LanguageModel,
    schema: Schema,
    basis: Basis,
    passages: Iterable[Passage],
    on_tokens: OnTokens | None = None,
) -> Reading:
    model.check_matches(schema)
    vocabulary, width = model.head.weight.shape  # type: ignore[misc]
    if schema.candidates[-1] >= vocabulary or len(basis.mean) != width:
        cause = f"the candidates or basis of schema {schema.name} do not fit {model.id}"
        raise Rejected(Reason.BAD_SCHEMA, cause)
    return Reading.of(model.read(passages, on_tokens), basis, schema.candidates)


def _pick(rows: Tensor, columns: Tensor) -> Tensor:
    return rows.gather(1, columns[:, None])[:, 0]


def _pad(delta: Tensor) -> Tensor:
    """The other tokens' column never moves."""
    return torch.nn.functional.pad(delta, (0, 1))
