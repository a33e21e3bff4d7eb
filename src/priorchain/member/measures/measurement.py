"""What a bank gains on a text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from priorchain.member.batches import stream
from priorchain.member.batches.examples import Example
from priorchain.member.batches.predictor import Predictions, Predictor
from priorchain.member.corpus import Corpus, Text
from priorchain.member.kinds.interface import Progress
from priorchain.member.kinds.logits import evaluation
from priorchain.member.kinds.logits.kind import LogitsKind, read, scan
from priorchain.member.measures import answers
from priorchain.member.measures.comparison import STRENGTHS, Comparison
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.serving.attachment import Attachment
from priorchain.member.serving.portable import PortableBank


@dataclass(frozen=True)
class AnswerSample:
    prompt: str
    expected: str
    base: str
    bank: str


@dataclass(frozen=True)
class Answers:
    """The shares that are exactly right, without the bank and with it."""

    count: int
    before: float
    after: float
    examples: tuple[AnswerSample, ...] = ()

    @classmethod
    def of(
        cls, examples: Sequence[Example], before: Predictions, after: Predictions
    ) -> "Answers | None":
        old, new = (answers.exact_matches(examples, one) for one in (before, after))
        return cls(len(old), sum(old) / len(old), sum(new) / len(new)) if old else None


@dataclass(frozen=True)
class Measurement:
    tokens: int  # those that count in the loss
    loss: Comparison
    answers: Answers | None
    suggested_strength: float = 1.0


def measure(
    model: LanguageModel,
    bank: PortableBank,
    text: Corpus,
    max_tokens: int,
    examples: int,
    progress: Progress,
) -> Measurement:
    """The loss is on the tokens that the bank's kind learns: for logits, all of them."""
    if not isinstance(bank.kind, LogitsKind):
        trial = _Trial(model, bank, stream.scan(model, text, max_tokens, progress), progress)
        before, after = trial.at(0), trial.at(bank.strength)
        loss = answers.compare(trial.documents, before, after)
        return Measurement(len(before.losses), loss, trial.answers(examples), trial.best_strength())
    found = None
    if not isinstance(next(text.records(), Text(())), Text):
        documents = stream.scan(model, text, max_tokens, progress)
        found = _Trial(model, bank, documents, progress).answers(examples)
    reading = read(bank.kind.reader(model), scan(model, text, max_tokens, progress), progress)
    suggested = evaluation.suggest_strength(reading, replace(bank, strength=1).nats)
    loss = evaluation.compare(reading, reading.shifted(bank.nats))
    return Measurement(len(reading), loss, found, suggested)


class _Trial:
    """A text under a bank at several strengths. Each takes one pass of the model."""

    def __init__(
        self,
        model: LanguageModel,
        bank: PortableBank,
        documents: list[stream.DocumentExamples],
        progress: Progress,
    ) -> None:
        self.documents, self._examples = documents, [*chain(*documents)]
        self._model, self._bank, self._progress = model, bank, progress
        self._predictor = Predictor(model)
        self._packs = list(self._predictor.pack(self._examples))
        self._measured: dict[float, Predictions] = {}

    def at(self, strength: float) -> Predictions:
        if strength not in self._measured:
            tokens = stream.size(self._examples)
            with (
                self._progress(f"Reading {tokens} tokens at strength {strength:g}", tokens) as step,
                Attachment(self._model.network, replace(self._bank, strength=strength)),
            ):
                self._measured[strength] = self._predictor.predict(self._packs, step)
        return self._measured[strength]

    def best_strength(self) -> float:
        """It walks downhill from 1, to spare most of the passes."""
        if not self._bank.bank.values.any():
            return 0.0
        at = STRENGTHS.index(1)
        while True:
            near = STRENGTHS[max(at - 1, 0) : at + 2]
            best = min(near, key=lambda strength: self.at(strength).loss())
            if best == STRENGTHS[at]:
                return best if self.at(best).loss() < self.at(0).loss() else 0.0
            at = STRENGTHS.index(best)

    def answers(self, shown: int) -> Answers | None:
        found, model = (
            Answers.of(self._examples, self.at(0), self.at(self._bank.strength)),
            self._model,
        )
        asked = answers.questions(self._examples)[:shown]
        plain = [question.put_to(model) for question in asked]
        with Attachment(model.network, self._bank):
            examples = tuple(
                AnswerSample(
                    answers.decode(model, q.prompt),
                    answers.decode(model, q.answer),
                    base,
                    q.put_to(model),
                )
                for q, base in zip(asked, plain, strict=True)
            )
        return found and replace(found, examples=examples)
