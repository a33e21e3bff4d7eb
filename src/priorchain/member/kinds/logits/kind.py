"""Logit schemas behind the interface of a kind."""

import logging
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor

from priorchain.member.corpus import Corpus
from priorchain.member.kinds.interface import (
    DesignOptions,
    Kind,
    Learning,
    LearningOptions,
    Lora,
    Progress,
    Scoring,
)
from priorchain.member.kinds.logits import design, scoring
from priorchain.member.kinds.logits.basis import Basis
from priorchain.member.kinds.logits.fitting import DEFAULT_MIN_DOCUMENTS, Background, Learner
from priorchain.member.kinds.logits.hooks import LogitHooks, rescales_logits
from priorchain.member.kinds.logits.judge import HoldoutJudge
from priorchain.member.kinds.logits.reader import PassageReader
from priorchain.member.kinds.logits.reading import Reading
from priorchain.member.models import matching
from priorchain.member.models.hooks import BankHooks
from priorchain.member.models.language_model import LanguageModel, Passage
from priorchain.priors import Schema
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import digest

log = logging.getLogger(__name__)

_AGENT_TOKENS = 10_000


class LogitsKind(Kind):
    def __init__(self, schema: Schema, basis_data: bytes) -> None:
        super().__init__(schema, basis_data)
        self.basis: Basis = Basis.decode(schema, basis_data)

    @classmethod
    def design(
        cls,
        model: LanguageModel,
        name: str,
        sample: Corpus,
        options: DesignOptions,
        progress: Progress,
    ) -> Self:
        passages = scan(model, sample, options.max_tokens, progress)
        protect = options.protect_general is not False
        tokens = sum(map(len, passages)) + protect * design.general_tokens(passages)
        with progress("Designing the schema", tokens) as advance:
            schema, basis = design.design_schema(
                model,
                name,
                passages,
                features=design.DEFAULT_FEATURES if options.features is None else options.features,
                candidates=options.candidates or design.DEFAULT_CANDIDATES,
                probe=options.probe,
                protect_general=protect,
                on_tokens=advance,
            )
        return cls(schema, basis.encode())

    @property
    def min_signal(self) -> int:
        return scoring.chance_score(self.schema.rules.probe)

    def learn(
        self, model: LanguageModel, text: Corpus, options: LearningOptions, progress: Progress
    ) -> Learning:
        reader, guard = self.reader(model), options.min_documents or DEFAULT_MIN_DOCUMENTS
        passages = scan(model, text, options.max_tokens or _AGENT_TOKENS, progress)
        if (documents := len({passage.document for passage in passages})) < guard:
            raise Rejected(
                Reason.BAD_FILE,
                f"a prior says nothing of a token in fewer than {guard} documents, and the text "
                f"has {documents}: split it into more, or lift the guard with --min-documents 1",
            )
        reading = read(reader, passages, progress)
        learner = Learner(reading, background(reader, progress), guard)
        return Learning(learner, digest("text/1", guard, *map(repr, passages)).hex(), len(reading))

    def judge(
        self, model: LanguageModel, holdout: Corpus, max_tokens: int, progress: Progress
    ) -> tuple[Scoring, int]:
        reading = read(self.reader(model), scan(model, holdout, max_tokens, progress), progress)
        if not reading.candidate_tokens:
            cause = (
                f"the holdout has no usable token, since none is a candidate of {self.schema.name}"
            )
            raise Rejected(Reason.BAD_FILE, f"{cause}: this validator could only abstain")
        return HoldoutJudge(reading, self.schema.rules.probe), len(reading)

    def check_fits(self, network: Any) -> None:
        name = network.config.name_or_path or "the model"
        matching.check_shape(name, network.get_output_embeddings(), self.schema, self.basis)

    def attach(self, network: Any, values: Tensor, *, will_change: bool) -> BankHooks:
        return LogitHooks(network, self.basis, self.schema.candidates, values)

    def export(self, values: Tensor, network: Callable[[], Any]) -> Lora:
        """A LoRA on the output layer: A gives the features, and B is the bank."""
        model, schema = network(), self.schema
        if rescales_logits(model):
            cause = "it rescales its logits after the output layer, where no adapter can reach"
            raise Rejected(Reason.BAD_ARGUMENT, f"{schema.model_id} takes no PEFT export: {cause}")
        head = model.get_output_embeddings()
        (name,) = (name for name, module in model.named_modules() if module is head)
        down, offset = self.basis.affine()
        up = torch.zeros(head.out_features, schema.elements)
        up[list(schema.candidates)] = values.T
        weights = {"lora_A.weight": down, "lora_B.weight": up, "lora_B.bias": up @ offset}
        config = {"target_modules": [name], "r": len(down), "lora_bias": True}
        return Lora(config, {f"{name}.{part}": tensor for part, tensor in weights.items()})

    def plain_tensors(self) -> dict[str, Tensor]:
        down, offset = self.basis.affine()
        return {"candidates": torch.tensor(self.schema.candidates), "down": down, "offset": offset}

    def reader(self, model: LanguageModel) -> PassageReader:
        return PassageReader(model, self.schema, self.basis)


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
