"""Logit schemas behind the interface of a kind."""

from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from priorchain.member.batches import stream
from priorchain.member.corpus import Corpus, Text
from priorchain.member.kinds.exports import Export, Exported
from priorchain.member.kinds.interface import Judging, LanguageKind, Learning, Probe
from priorchain.member.kinds.logits import (
    LogitsDesign,
    LogitsLearning,
    design,
    estimate,
    evaluation,
    exports,
    scoring,
)
from priorchain.member.kinds.logits.basis import Basis
from priorchain.member.kinds.logits.fitting import Background, Learner
from priorchain.member.kinds.logits.hooks import LogitHooks
from priorchain.member.kinds.logits.judge import HoldoutJudge
from priorchain.member.kinds.logits.reader import PassageReader, background, check_shape, read, scan
from priorchain.member.kinds.logits.reading import Reading
from priorchain.member.measures.measurement import Measurement, Trial
from priorchain.member.models.hooks import BankHooks
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.options import USUAL_TOKENS
from priorchain.member.progress import Progress
from priorchain.priors import MICRO, Schema
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import digest


class LogitsKind(LanguageKind):
    def __init__(self, schema: Schema, basis_data: bytes) -> None:
        super().__init__(schema, basis_data)
        self.basis: Basis = Basis.decode(schema, basis_data)
        self._background: Background | None = None  # the same whatever the member's text

    @classmethod
    def design(
        cls,
        model: LanguageModel,
        name: str,
        sample: Corpus,
        options: LogitsDesign,
        progress: Progress,
        *,
        is_private: bool = False,
    ) -> Self:
        passages = scan(model, sample, options.max_tokens, progress)
        protect = options.protect_general is not False
        tokens = sum(map(len, passages)) + protect * design.general_tokens(passages)
        with progress("Designing the schema", tokens) as advance:
            schema, basis = design.design_schema(
                model,
                name,
                passages,
                features=options.features,
                candidates=options.candidates,
                probe=None if options.probe is None else round(options.probe * MICRO),
                protect_general=protect,
                on_tokens=advance,
            )
        return cls(schema, basis.encode())

    @property
    def min_signal(self) -> int:
        return scoring.chance_score(self.schema.rules.probe)

    def learn(
        self,
        model: LanguageModel,
        text: Corpus,
        options: LogitsLearning,
        state_file: Path | None,
        progress: Progress,
    ) -> Learning:
        reader, guard = self.reader(model), options.min_documents
        passages = scan(model, text, options.max_tokens or USUAL_TOKENS, progress)
        if (documents := len({passage.document for passage in passages})) < guard:
            raise Rejected(
                Reason.BAD_FILE,
                f"a prior says nothing of a token in fewer than {guard} documents, and the text "
                f"has {documents}: split it into more, or lift the guard with --min-documents 1",
            )
        reading = read(reader, passages, progress)
        self._background = self._background or background(reader, progress)
        learner = Learner(reading, self._background, guard)
        return Learning(learner, digest("text/1", guard, *map(repr, passages)).hex(), len(reading))

    def judge(
        self, model: LanguageModel, holdout: Corpus, max_tokens: int, progress: Progress
    ) -> Judging:
        reading = read(self.reader(model), scan(model, holdout, max_tokens, progress), progress)
        if not reading.candidate_tokens:
            cause = (
                f"the holdout has no usable token, since none is a candidate of {self.schema.name}"
            )
            raise Rejected(Reason.BAD_FILE, f"{cause}: this validator could only abstain")
        return Judging(HoldoutJudge(reading, self.schema.rules.probe), len(reading))

    def measure(
        self, model: LanguageModel, values: Tensor, strength: float, probe: Probe
    ) -> Measurement:
        text, progress, answers = probe.text, probe.progress, None
        if not isinstance(next(text.records(), Text(())), Text):
            documents = stream.scan(model, text, probe.max_tokens, progress)
            attach = partial(self.attach, model.network, will_change=False)
            trial = Trial(model, values, attach, documents, progress)
            answers = trial.answers(strength, probe.examples)
        reading = read(self.reader(model), scan(model, text, probe.max_tokens, progress), progress)
        return Measurement(
            tokens=len(reading),
            loss=evaluation.compare(reading, reading.shifted(strength * values)),
            answers=answers,
            suggested_strength=evaluation.suggest_strength(reading, values),
        )

    @classmethod
    def estimate(cls, model: LanguageModel, probe: Probe) -> Measurement:
        passages = scan(model, probe.text, probe.max_tokens, probe.progress)
        reader, rest = estimate.local_schema(model, passages, probe)
        return _estimated(reader, read(reader, rest, probe.progress), probe)

    def estimate_beyond(self, model: LanguageModel, values: Tensor, probe: Probe) -> Measurement:
        reader = self.reader(model)
        passages = scan(model, probe.text, probe.max_tokens, probe.progress)
        return _estimated(reader, read(reader, passages, probe.progress).shifted(values), probe)

    def check_fits(self, network: Any) -> None:
        name = network.config.name_or_path or "the model"
        check_shape(name, network.get_output_embeddings(), self.schema, self.basis)

    def attach(self, network: Any, values: Tensor, *, will_change: bool) -> BankHooks:
        return LogitHooks(network, self.basis, self.schema.candidates, values)

    def export(self, export: Export) -> Exported:
        if (export.format == "logit-bias") != (export.options.text is not None):
            cause = "--format logit-bias needs --text, and no other does"
            raise Rejected(Reason.BAD_ARGUMENT, cause)
        if export.format == "logit-bias":
            return exports.save_logit_bias(self.schema, self.basis, export)
        exports.save_peft(self.schema, self.basis, export)
        return Exported()

    def plain_tensors(self) -> dict[str, Tensor]:
        down, offset = self.basis.affine()
        return {"candidates": torch.tensor(self.schema.candidates), "down": down, "offset": offset}

    def reader(self, model: LanguageModel) -> PassageReader:
        return PassageReader(model, self.schema, self.basis)


def _estimated(reader: PassageReader, text: Reading, probe: Probe) -> Measurement:
    loss = estimate.on_reading(text, background(reader, probe.progress))
    return Measurement(len(text), loss, None)
