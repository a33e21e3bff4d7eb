"""What a bank gains on a text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from torch import Tensor

from priorchain.member.batches import stream
from priorchain.member.batches.examples import Example
from priorchain.member.batches.predictor import Predictions, Predictor
from priorchain.member.measures import answers
from priorchain.member.measures.comparison import STRENGTHS, Comparison
from priorchain.member.models.hooks import BankHooks
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.progress import Progress
from priorchain_ledger import Reason, Rejected

MIN_TOKENS_TO_FIT = 1_000  # for an estimate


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


def require_tokens(tokens: int, least: int) -> None:
    if tokens < least:
        cause = f"the text has {tokens} tokens, and an estimate needs {least}"
        raise Rejected(Reason.BAD_FILE, cause)


class Trial:
    """A text under a bank at several strengths. Each takes one pass of the model."""

    def __init__(
        self,
        model: LanguageModel,
        values: Tensor,
        attach: Callable[[Tensor], BankHooks],
        documents: list[stream.DocumentExamples],
        progress: Progress,
    ) -> None:
        """`attach` puts values on the model."""
        self._model, self._values, self._attach = model, values, attach
        self._examples, self._progress = [*chain(*documents)], progress
        self._predictor = Predictor(model)
        self._packs = list(self._predictor.pack(self._examples))
        self._measured: dict[float, Predictions] = {}

    def at(self, strength: float) -> Predictions:
        if strength not in self._measured:
            tokens = stream.size(self._examples)
            with (
                self._progress(f"Reading {tokens} tokens at strength {strength:g}", tokens) as step,
                self._attach(strength * self._values),
            ):
                self._measured[strength] = self._predictor.predict(self._packs, step)
        return self._measured[strength]

    def best_strength(self) -> float:
        """It walks downhill from 1, to spare most of the passes."""
        if not self._values.any():
            return 0.0
        at = STRENGTHS.index(1)
        while True:
            near = STRENGTHS[max(at - 1, 0) : at + 2]
            best = min(near, key=lambda strength: self.at(strength).loss())
            if best == STRENGTHS[at]:
                return best if self.at(best).loss() < self.at(0).loss() else 0.0
            at = STRENGTHS.index(best)

    def answers(self, strength: float, shown: int) -> Answers | None:
        model = self._model
        found = Answers.of(self._examples, self.at(0), self.at(strength))
        asked = answers.questions(self._examples)[:shown]
        plain = [question.put_to(model) for question in asked]
        with self._attach(strength * self._values):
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
