"""What every kind of schema does: design, learn, judge and export.

A `LanguageKind` also attaches its bank to a language model, and a `LabellingKind` labels texts.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from heapq import nsmallest
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from priorchain.member.batches import stream
from priorchain.member.batches.predictor import Predictor
from priorchain.member.corpus import Corpus, Labelled
from priorchain.member.corpus.text_files import OnBytes
from priorchain.member.kinds.exports import Export, Exported
from priorchain.member.measures import answers
from priorchain.member.measures.labels import PrivacyCost
from priorchain.member.measures.marks import Marks
from priorchain.member.measures.measurement import Measurement
from priorchain.member.models.hooks import BankHooks
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.privacy.budgets import Budget, Plan
from priorchain.member.privacy.counting import Hashed
from priorchain.member.progress import Progress
from priorchain.priors import Schema
from priorchain.priors.layout import unusable
from priorchain.roles import Behaviour, Judge
from priorchain.roles.validator import Examiner
from priorchain_ledger import Reason, Rejected

_MOST_TESTED = 20_000  # records


@dataclass(frozen=True)
class Learning:
    """What `roles.Agent` needs, and how many tokens lie behind it, or records for a classifier."""

    behaviour: Behaviour
    text_id: str
    tokens: int
    is_exhausted: Callable[[int], bool] | None = None
    # These are for a learner that is private, or is a classifier's.
    read_again: Callable[[Corpus], int] | None = None  # it swaps the records, and counts tokens
    judge: Judge | None = None  # that needs no records, and costs no privacy
    forget: Callable[[], None] | None = None  # the direction in which the bank was moving


@dataclass(frozen=True)
class Judging:
    """What `roles.Validator` needs, and how many tokens it scores on."""

    judge: Judge
    tokens: int
    read_again: Callable[[Corpus], int] | None = None


@dataclass(frozen=True)
class Probe:
    """A text to measure or estimate on."""

    text: Corpus
    max_tokens: int
    progress: Progress
    examples: int = 0  # answers to show
    plan: Plan | None = None  # for an estimate with privacy
    members: int = 1  # who each have as many units like these, and add noise of their own
    labels: Any = None  # for a classifier's estimate; by default those of the records


# How a bank of this kind, or of one that `fitted_to` made from it, does on some records.
Tester = Callable[["Kind", Tensor], Marks]


class Kind(ABC):
    """A schema with its basis decoded.

    `values` is a float tensor of the bank's shape. `options` are of the class that the kind's
    `KindInfo` names for that job, and so is `model`.
    """

    basis: Any

    def __init__(self, schema: Schema, basis_data: bytes) -> None:
        self.schema, self.basis_data = schema, basis_data

    @classmethod
    @abstractmethod
    def design(
        cls,
        model: Any,
        name: str,
        sample: Corpus,
        options: Any,
        progress: Progress,
        *,
        is_private: bool = False,
    ) -> Self:
        """A new schema, from public text. It `is_private` if its members will add noise."""

    @property
    @abstractmethod
    def min_signal(self) -> int:
        """A score, in micro-nats, that random signs seldom reach in either direction."""

    @abstractmethod
    def learn(
        self,
        model: Any,
        text: Corpus,
        options: Any,
        state_file: Path | None,
        progress: Progress,
    ) -> Learning:
        """An honest agent's work."""

    @abstractmethod
    def judge(self, model: Any, holdout: Corpus, max_tokens: int, progress: Progress) -> Judging:
        """An honest validator's work."""

    def learn_privately(
        self,
        model: Any,
        text: Corpus,
        budget: Budget,
        progress: Progress,
    ) -> Learning:
        raise Rejected(Reason.BAD_ARGUMENT, f"{self.schema.name} has no differential privacy")

    def judge_privately(
        self, model: Any, holdout: Corpus, budget: Budget, progress: Progress
    ) -> Judging:
        """It reads all of the holdout."""
        raise Rejected(Reason.BAD_ARGUMENT, f"{self.schema.name} has no differential privacy")

    @property
    def can_examine(self) -> bool:
        """Whether validators can tell work from copies, so that its schema can pay for work."""
        return False

    def examiner(self, model: Any) -> Examiner:
        raise unusable(self.schema, "it pays for work, and has nothing to tell work by")

    def fitted_to(
        self, model: Any, values: Tensor, own: Corpus, progress: Progress
    ) -> "tuple[Kind, Tensor]":
        """The bank fitted further to one's own records, with no privacy. It is never published."""
        raise Rejected(
            Reason.BAD_ARGUMENT, "--with-own and --alone are for classifiers and adapters"
        )

    def fitted_alone(self, model: Any, own: Corpus, progress: Progress) -> "tuple[Kind, Tensor]":
        """What those records give with no network."""
        return self.fitted_to(model, torch.zeros(self.schema.shape), own, progress)

    @abstractmethod
    def tester(self, model: Any, text: Corpus, max_tokens: int, progress: Progress) -> Tester:
        """It reads the records once, to try many banks on them."""

    @abstractmethod
    def check_model(self, model: Any) -> None:
        """Refuse one of another shape."""

    def series_of(self, owner: str) -> str:
        """The name of one member's stored releases, in a kind that `releases_once`."""
        raise NotImplementedError

    @abstractmethod
    def export(self, export: Export) -> Exported:
        """In one of the formats that its `KindInfo` lists."""

    def plain_tensors(self) -> dict[str, Tensor]:
        """What an exported bank adds for readers without Priorchain."""
        return {}

    def step_to(self, folder: Path, values: Tensor) -> Tensor:
        """What to add to the bank to reach an export of it that was trained further."""
        cause = f"{folder} is a folder, and {self.schema.name} takes a file"
        raise Rejected(Reason.BAD_FILE, cause)


class LanguageKind(Kind):
    def check_model(self, model: LanguageModel) -> None:
        self.check_fits(model.network)

    def tester(
        self, model: LanguageModel, text: Corpus, max_tokens: int, progress: Progress
    ) -> Tester:
        examples = [*chain(*stream.scan(model, text, max_tokens, progress))]
        predictor = Predictor(model)
        packs = list(predictor.pack(examples))
        expected = [
            answers.decode(model, question.answer) for question in answers.questions(examples)
        ]

        def test(kind: Kind, values: Tensor) -> Marks:
            with self.attach(model.network, values, will_change=False):
                predicted = predictor.predict(packs)
            return Marks(predicted.loss(), expected, answers.exact_matches(examples, predicted))

        return test

    @abstractmethod
    def measure(
        self, model: LanguageModel, values: Tensor, strength: float, probe: Probe
    ) -> Measurement:
        """What the values gain at that strength, on the tokens that this kind learns."""

    @classmethod
    @abstractmethod
    def estimate(cls, model: LanguageModel, probe: Probe) -> Measurement:
        """What a member would gain alone, as a guide to whether there is anything to gain.

        Half of the text fits, a quarter appraises and a quarter tests. Part of it first stands in
        for the public sample of a schema that goes nowhere.
        """

    @abstractmethod
    def estimate_beyond(self, model: LanguageModel, values: Tensor, probe: Probe) -> Measurement:
        """The same, with this schema and on top of its bank."""

    @abstractmethod
    def check_fits(self, network: Any) -> None:
        """Refuse a model of another shape."""

    @abstractmethod
    def attach(self, network: Any, values: Tensor, *, will_change: bool) -> BankHooks: ...


class LabellingKind(Kind):
    labels: tuple[str, ...]

    def tester(self, model: Any, text: Corpus, max_tokens: int, progress: Progress) -> Tester:
        """It keeps a fair sample of the records, if there are very many."""
        with progress("Reading the records", text.size) as advance:
            records = nsmallest(
                _MOST_TESTED,
                self.numbered(text, advance),
                key=lambda pair: Hashed(pair[0]).content_key,
            )
        features = self.features(model, [record.prompt for record, _ in records])
        is_label = np.zeros((len(records), len(self.labels)), bool)
        for row, (_, labels) in zip(is_label, records, strict=True):
            row[labels] = True

        def test(kind: Kind, values: Tensor) -> Marks:
            assert isinstance(kind, LabellingKind)
            odds = kind.head(values)(features)  # [records, labels]
            return Marks(
                loss=float(-np.log((odds * is_label).sum(axis=1) + 1e-9).mean()),
                expected=[self.labels[labels[0]] for _, labels in records],
                is_right=is_label[np.arange(len(odds)), odds.argmax(axis=1)].tolist(),
            )

        return test

    @abstractmethod
    def continued(self, model: Any, sample: Corpus, options: Any, progress: Progress) -> Self:
        """With more labels. What its members have released still fits."""

    @abstractmethod
    def numbered(
        self, text: Corpus, on_bytes: OnBytes | None = None
    ) -> Iterator[tuple[Labelled, list[int]]]:
        """The records that have one of its labels, with those labels' numbers."""

    @abstractmethod
    def features(self, model: Any, texts: Sequence[str]) -> NDArray[np.float32]: ...

    @abstractmethod
    def head(self, values: Tensor) -> Callable[[NDArray[np.float32]], NDArray[np.float64]]:
        """From features to the probability of each label."""

    @classmethod
    @abstractmethod
    def estimate(cls, model: Any, probe: Probe) -> PrivacyCost:
        """What privacy would cost on these records, in a schema that goes nowhere."""

    @abstractmethod
    def privacy_cost(self, model: Any, probe: Probe) -> PrivacyCost:
        """The same, in this schema."""
