"""A model that reads text in a schema's terms."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch

from priorchain.member.kinds.logits.basis import Basis
from priorchain.member.kinds.logits.fitting import Background, similarity
from priorchain.member.kinds.logits.reading import Reading
from priorchain.member.models import matching
from priorchain.member.models.language_model import LanguageModel, OnTokens, Passage, split
from priorchain.priors import Schema
from priorchain_ledger import Reason, Rejected


@dataclass(frozen=True)
class PassageReader:
    model: LanguageModel
    schema: Schema
    basis: Basis

    def __post_init__(self) -> None:
        matching.check_shape(self.model.id, self.model.head, self.schema, self.basis)

    def read(self, passages: Iterable[Passage], on_tokens: OnTokens | None = None) -> Reading:
        return Reading.of(self.model.read(passages, on_tokens), self.basis, self.schema.candidates)

    def background(self, on_tokens: OnTokens | None = None) -> Background:
        """It reads `basis.general.numel()` tokens."""
        if (self.basis.general >= self.model.head.out_features).any():
            cause = f"the general text of schema {self.schema.name} is not in the vocabulary"
            raise Rejected(Reason.BAD_SCHEMA, cause)
        rows = enumerate(self.basis.general.tolist())
        passages = [passage for number, row in rows for passage in split(row, number)]
        return Background(
            similarity(self.model.head.weight[torch.tensor(self.schema.candidates)]),
            self.read(passages, on_tokens) if passages else None,
        )
