"""Classifier schemas behind the interface of a kind."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from priorchain.member.corpus import Corpus, Labelled
from priorchain.member.corpus.text_files import OnBytes
from priorchain.member.kinds.classifier import (
    ClassifierDesign,
    design,
    estimate,
    exports,
    own_fitting,
)
from priorchain.member.kinds.classifier.basis import Basis
from priorchain.member.kinds.classifier.examining import ClassifierExaminer
from priorchain.member.kinds.classifier.head import Head, head_of
from priorchain.member.kinds.classifier.judging import Judge
from priorchain.member.kinds.classifier.knowledge import (
    ExactKnowledge,
    FromRecords,
    PrivateKnowledge,
)
from priorchain.member.kinds.classifier.labels import Labels
from priorchain.member.kinds.classifier.learning import Learner
from priorchain.member.kinds.exports import Export, Exported
from priorchain.member.kinds.interface import Judging, LabellingKind, Learning, Probe
from priorchain.member.measures.labels import PrivacyCost
from priorchain.member.models.encoder import Encoder
from priorchain.member.options import Options
from priorchain.member.privacy.budgets import Budget
from priorchain.member.privacy.mechanism import calibrate
from priorchain.member.privacy.options import DELTA
from priorchain.member.privacy.releases import Releases
from priorchain.member.progress import Progress
from priorchain.priors import Schema
from priorchain.priors.layout import unusable
from priorchain.priors.stated_privacy import StatedPrivacy
from priorchain_ledger.hashing import digest


class ClassifierKind(LabellingKind):
    def __init__(self, schema: Schema, basis_data: bytes) -> None:
        super().__init__(schema, basis_data)
        self.basis: Basis = Basis.decode(schema, basis_data)
        self.labels = self.basis.layout.labels

    @classmethod
    def of(cls, model: Encoder, name: str, basis: Basis) -> Self:
        return cls(design.schema_for(model, name, basis), basis.encode())

    @classmethod
    def design(
        cls,
        model: Encoder,
        name: str,
        sample: Corpus,
        options: ClassifierDesign,
        progress: Progress,
        *,
        is_private: bool = False,
    ) -> Self:
        labels = Labels.given(options.labels)
        public = design.Public.of(model, labels, sample, progress)
        return cls.of(model, name, design.design_basis(labels, public, is_private=is_private))

    def continued(
        self, model: Encoder, sample: Corpus, options: ClassifierDesign, progress: Progress
    ) -> Self:
        labels = self.basis.labels if options.labels is None else Labels.given(options.labels)
        public = design.Public.of(model, labels, sample, progress)
        basis = design.with_more_labels(self.basis, self._lineage, labels, public)
        return self.of(model, self.schema.name, basis)

    @property
    def min_signal(self) -> int:
        return 0

    def series_of(self, owner: str) -> str:
        """Releases fit only the features that they were made in."""
        features = self.schema.model_fingerprint, self.basis.transform.tobytes()
        return f"{self._lineage}-{digest('series/1', owner, *features).hex()[:8]}"

    def check_model(self, model: Encoder) -> None:
        if model.dimensions != len(self.basis.transform):
            raise unusable(self.schema, f"it is not for embeddings of {model.dimensions} numbers")

    def learn(
        self,
        model: Encoder,
        text: Corpus,
        options: Options,
        state_file: Path | None,
        progress: Progress,
    ) -> Learning:
        return self._learning(ExactKnowledge(self.basis, model, progress), text)

    def learn_privately(
        self, model: Encoder, text: Corpus, budget: Budget, progress: Progress
    ) -> Learning:
        stored = Releases(budget, self.labels, self.basis.layout.features)
        return self._learning(PrivateKnowledge(self.basis, model, progress, stored), text)

    def judge(
        self, model: Encoder, holdout: Corpus, max_tokens: int, progress: Progress
    ) -> Judging:
        return _only_judging(self.learn(model, holdout, Options(), None, progress))

    def judge_privately(
        self, model: Encoder, holdout: Corpus, budget: Budget, progress: Progress
    ) -> Judging:
        return _only_judging(self.learn_privately(model, holdout, budget, progress))

    @property
    def can_examine(self) -> bool:
        return True

    def examiner(self, model: Encoder) -> ClassifierExaminer:
        stated, deviation = StatedPrivacy.read(self.basis_data), 0.0
        if stated and stated.epsilon:
            deviation = calibrate(
                stated.epsilon, DELTA, releases=1, sampling_rate=1
            ).noise_multiplier
        return ClassifierExaminer(self.basis, deviation)

    def fitted_to(
        self, model: Encoder, values: Tensor, own: Corpus, progress: Progress
    ) -> tuple[Self, Tensor]:
        return self._holding(
            own_fitting.with_own(self._exact(model, own, progress), values.numpy())
        )

    def fitted_alone(self, model: Encoder, own: Corpus, progress: Progress) -> tuple[Self, Tensor]:
        return self._holding(own_fitting.alone(self._exact(model, own, progress)))

    def numbered(
        self, text: Corpus, on_bytes: OnBytes | None = None
    ) -> Iterator[tuple[Labelled, list[int]]]:
        return self.basis.labels.numbered(text, on_bytes)

    def features(self, model: Encoder, texts: Sequence[str]) -> NDArray[np.float32]:
        return self.basis.features(model, texts)

    def head(self, values: Tensor) -> Head:
        return head_of(self.basis, values.numpy())

    @classmethod
    def estimate(cls, model: Encoder, probe: Probe) -> PrivacyCost:
        labels = (
            estimate.labels_in(probe.text) if probe.labels is None else Labels.given(probe.labels)
        )
        public = design.Public.of(model, labels, Corpus.find(None), probe.progress)
        return estimate.estimate(design.design_basis(labels, public, is_private=True), model, probe)

    def privacy_cost(self, model: Encoder, probe: Probe) -> PrivacyCost:
        return estimate.estimate(self.basis, model, probe)

    def export(self, export: Export) -> Exported:
        exports.WRITERS[export.format](self.basis, export)
        return Exported()

    @property
    def _lineage(self) -> str:
        return self.basis.layout.lineage or self.schema.name

    def _exact(self, model: Encoder, own: Corpus, progress: Progress) -> ExactKnowledge:
        knowledge = ExactKnowledge(self.basis, model, progress)
        knowledge.read(own, is_start=True)
        return knowledge

    def _holding(self, head: Head) -> tuple[Self, Tensor]:
        schema, data, values = own_fitting.as_a_bank(self.schema, self.basis, self.basis_data, head)
        return type(self)(schema, data), torch.from_numpy(values)

    def _learning(self, knowledge: FromRecords, text: Corpus) -> Learning:
        records, learner = knowledge.read(text, is_start=True), Learner(knowledge)
        return Learning(
            behaviour=learner,
            text_id="",
            tokens=records,
            read_again=knowledge.read,
            judge=Judge(knowledge, self.schema.rules.min_gain),
            forget=learner.begin,
        )


def _only_judging(learning: Learning) -> Judging:
    assert learning.judge
    return Judging(learning.judge, learning.tokens, learning.read_again)
