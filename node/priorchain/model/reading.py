"""A text as the model saw it, reduced to what a prior can change.

A prior moves only the candidates' logits, by a linear function of the features. So the features,
the candidates' probabilities and the total of all other tokens give the exact loss under any bank,
and no token has to pass through the model twice.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from priorchain.model.basis import Basis
from priorchain.model.language_model import LanguageModel, OnTokens, Pass, Passage
from priorchain.priors import MICRO, Bank, Schema
from priorchain_ledger import Reason, Rejected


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
        full = one.logits.log_softmax(dim=1)
        # Finite even when every token is a candidate.
        others = full.index_fill(1, candidates, -1e4).logsumexp(dim=1, keepdim=True)
        log_probs = torch.cat([full[:, candidates], others], dim=1)
        column_of = torch.full(full.shape[1:], len(candidates))
        column_of[candidates] = torch.arange(len(candidates))
        columns = column_of[one.targets]
        within = _pick(full, one.targets) - _pick(log_probs, columns)
        return cls(basis.features(one.hidden), log_probs, columns, within)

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
        return replace(self, log_probs=(self.log_probs + self._shift(delta)).log_softmax(dim=1))

    def gains(self, delta: Tensor, strengths: Iterable[float] = (1.0,)) -> list[float]:
        """The drop in loss, in nats per token, from adding delta at each strength."""
        shift = self._shift(delta)
        pull = _pick(shift, self.columns)
        gains = []
        for strength in strengths:
            normaliser = torch.add(self.log_probs, shift, alpha=strength).logsumexp(dim=1)
            gains.append(float((strength * pull - normaliser).double().mean()))
        return gains

    def derivatives(self) -> tuple[Tensor, Tensor]:
        """The log-likelihood's gradient and diagonal curvature, each [elements, candidates]."""
        probs = self.log_probs.exp()
        curvature = self.features.square().T @ (probs * (1 - probs))
        surprise = -probs
        surprise[torch.arange(len(self)), self.columns] += 1
        return (self.features.T @ surprise)[:, :-1], curvature[:, :-1]

    def _shift(self, delta: Tensor) -> Tensor:
        return self.features @ torch.nn.functional.pad(delta, (0, 1))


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
