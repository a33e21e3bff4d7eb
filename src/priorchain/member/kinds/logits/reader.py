"""A model that reads text in a schema's terms."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch

from priorchain.member.corpus import Corpus
from priorchain.member.kinds.logits.basis import Basis
from priorchain.member.kinds.logits.fitting import Background, similarity
from priorchain.member.kinds.logits.reading import Reading
from priorchain.member.models.language_model import LanguageModel, OnTokens, Passage, split
from priorchain.member.progress import Progress
from priorchain.priors import Schema
from priorchain_ledger import Reason, Rejected

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PassageReader:
    model: LanguageModel
    schema: Schema
    basis: Basis

    def __post_init__(self) -> None:
        check_shape(self.model.id, self.model.head, self.schema, self.basis)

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


def check_shape(name: str, head: Any, schema: Schema, basis: Basis) -> None:
    if head.in_features != basis.width:
        cause = f"its hidden size is {head.in_features}, not {basis.width}"
    elif head.out_features <= schema.candidates[-1]:
        cause = f"it has {head.out_features} tokens, and one candidate is {schema.candidates[-1]}"
    else:
        return
    raise Rejected(Reason.MODEL_MISMATCH, f"{name} does not fit schema {schema.name}: {cause}")


def scan(model: LanguageModel, text: Corpus, max_tokens: int, progress: Progress) -> list[Passage]:
    with progress("Scanning the text", text.size) as advance:
        passages = model.sample(text, max_tokens, advance)
    if (tokens := sum(map(len, passages))) >= max_tokens - 1:
        log.info("Using %d tokens from all over the text: --max-tokens reads more", tokens)
    return passages


def read(reader: PassageReader, passages: list[Passage], progress: Progress) -> Reading:
    tokens = sum(map(len, passages))
    with progress(f"Reading {tokens} tokens", tokens) as advance:
        return reader.read(passages, advance)


def background(reader: PassageReader, progress: Progress) -> Background:
    with progress("Reading the schema's general text", reader.basis.general.numel()) as advance:
        return reader.background(advance)
