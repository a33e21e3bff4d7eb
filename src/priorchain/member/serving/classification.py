"""Labelling records with a classifier's bank, and measuring how well it does."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from torch import Tensor

from priorchain.disk.files import written_durably
from priorchain.member.corpus import Corpus, Labelled, Tally
from priorchain.member.kinds.interface import LabellingKind
from priorchain.member.measures.labels import Confusion, Confusions, LabelScore
from priorchain.member.progress import Progress
from priorchain.member.serving.accounts import Alone, MemberEffect
from priorchain.member.serving.estimation import LabelEstimate

T = TypeVar("T")

_WINDOW_RECORDS, _WINDOW_CHARACTERS = 4_096, 2**24
_STARTS_A_FORMULA = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


class Prediction(str):
    """A label, with the classifier's `confidence` in it, from 0 to 1."""

    confidence: float

    def __new__(cls, label: str, confidence: float = 0.0) -> Self:
        made = super().__new__(cls, label)
        made.confidence = confidence
        return made

    @property
    def label(self) -> str:
        return str.__str__(self)


@dataclass(frozen=True)
class LabelEvaluation:
    records: int
    base: float  # the share of right labels, by their names alone
    bank: float  # and with the bank
    confidence: float  # its mean, which should be near that share
    labels: list[LabelScore]
    confusions: list[Confusion]
    read: Tally
    estimate: LabelEstimate | None = None  # with `epsilon` or `fit`
    alone: Alone | None = None
    members: list[MemberEffect] | None = None


def classify(
    kind: LabellingKind, model: Any, values: Tensor, text: Corpus, progress: Progress
) -> Iterator[tuple[str, Prediction | None]]:
    """Each record's text with its label, in order. One with no text has none."""
    head = kind.head(values)
    with progress("Labelling", text.size) as advance:
        records = (
            (record, None) for record in text.records(advance) if isinstance(record, Labelled)
        )
        for window in windows(records):
            texts = [record.prompt for record, _ in window]
            for own, row in zip(texts, head(kind.features(model, texts)), strict=True):
                best = int(row.argmax())
                yield own, Prediction(kind.labels[best], float(row[best])) if own else None


def evaluate(
    kind: LabellingKind, model: Any, values: Tensor, text: Corpus, progress: Progress
) -> LabelEvaluation:
    names, head = kind.head(0 * values), kind.head(values)
    base, bank, confidence = Confusions(kind.labels), Confusions(kind.labels), 0.0
    with progress("Labelling", text.size) as advance:
        for window in windows(kind.numbered(text, advance)):
            features = kind.features(model, [record.prompt for record, _ in window])
            right, probabilities = [labels for _, labels in window], head(features)
            base.add(right, names(features).argmax(axis=1).tolist())
            bank.add(right, probabilities.argmax(axis=1).tolist())
            confidence += float(probabilities.max(axis=1).sum())
    return LabelEvaluation(
        records=bank.records,
        base=base.accuracy,
        bank=bank.accuracy,
        confidence=confidence / bank.records,
        labels=bank.by_label(),
        confusions=bank.commonest(),
        read=text.tally,
    )


def windows(records: Iterable[tuple[Labelled, T]]) -> Iterator[Sequence[tuple[Labelled, T]]]:
    window, size = list[tuple[Labelled, T]](), 0
    for one in records:
        window.append(one)
        size += len(one[0].prompt)
        if len(window) == _WINDOW_RECORDS or size > _WINDOW_CHARACTERS:
            yield window
            window, size = [], 0
    if window:
        yield window


def write_table(
    rows: Iterable[tuple[str, Prediction | None]], out: Path, *, overwrite: bool
) -> int:
    """As CSV that a spreadsheet opens. Returns the number of rows."""
    count = 0
    with (
        written_durably(out, overwrite=overwrite) as file,
        io.TextIOWrapper(file, "utf-8-sig", newline="") as text,
    ):
        table = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        table.writerow(["text", "label", "confidence"])
        for own, label in rows:
            confidence = round(label.confidence, 4) if label else ""
            table.writerow([_as_text(own), _as_text(label or ""), confidence])
            count += 1
    return count


def _as_text(cell: str) -> str:
    """A spreadsheet would run it as a formula, even in quotes."""
    return f"'{cell}" if cell.lstrip().startswith(_STARTS_A_FORMULA) else cell
