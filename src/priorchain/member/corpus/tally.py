"""What was read of a corpus, and what was not."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from priorchain.member.corpus.records import Chat, Pair, Record

if TYPE_CHECKING:
    from priorchain.member.corpus.sources import Source

log = logging.getLogger(__name__)

NOTHING_TO_LEARN = "records with nothing for an adapter to learn"
_MOST_WARNINGS = 10
_MOST_ANSWERS, _LONGEST_LABEL = 10_000, 100  # that are compared for their spelling


@dataclass
class Tally:
    read: "Counter[Source]" = field(default_factory=Counter)  # documents, by file
    skipped: dict[Path, str] = field(default_factory=dict)  # files, each with its cause
    dropped: Counter[str] = field(default_factory=Counter)  # records and their parts, by cause
    cut_short: int = 0  # records that were longer than the context
    warnings: list[str] = field(default_factory=list)  # of what may not be read as it was meant
    _spellings: dict[str, str] = field(default_factory=dict, repr=False, compare=False)
    _flaws: dict[str, str] = field(default_factory=dict, repr=False, compare=False)

    @property
    def documents(self) -> int:
        return self.read.total()

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            read=self.read + other.read,
            skipped=self.skipped | other.skipped,
            dropped=self.dropped + other.dropped,
            cut_short=self.cut_short + other.cut_short,
            warnings=[*dict.fromkeys([*self.warnings, *other.warnings])],
        )

    def drop_flawed(self, which: str, example: str) -> None:
        """They are counted together, under the first one's cause."""
        self.dropped[self._flaws.setdefault(which, f"records that {which} (as {example})")] += 1

    def note(self, warning: str) -> None:
        if warning not in self.warnings and len(self.warnings) < _MOST_WARNINGS:
            self.warnings.append(warning)

    def compare_spelling(self, record: Record) -> None:
        """A language model would learn each spelling of one label as another answer."""
        if isinstance(record, Chat) and len(record.answers) == 1:
            answer = record.messages[record.answers[0]]["content"]
        elif type(record) is Pair:
            answer = record.completion
        else:
            return
        if len(answer) <= _LONGEST_LABEL and len(self._spellings) < _MOST_ANSWERS:
            first = self._spellings.setdefault(" ".join(answer.casefold().split()), answer)
            if first != answer:
                self.note(f"the answers {first!r} and {answer!r} differ only in spaces or case")

    def start_again(self) -> None:
        self.warnings.clear()
        self._spellings.clear()
        self._flaws.clear()
        self.read.clear()
        self.dropped.clear()
        self.cut_short = 0

    def document(self) -> dict[str, Any]:
        """As JSON."""
        return {
            "documents": self.documents,
            "skipped": [{"file": str(file), "cause": why} for file, why in self.skipped.items()],
            "dropped": [{"cause": why, "count": count} for why, count in self.dropped.items()],
            "cut_short": self.cut_short,
            "reading_warnings": self.warnings,
        }

    def warn(self) -> None:
        """Log all that was left out. Call it once the text is read."""
        for file, cause in islice(self.skipped.items(), _MOST_WARNINGS):
            log.warning("warning: skipped %s: %s", file, cause)
        if len(self.skipped) > _MOST_WARNINGS:
            more = len(self.skipped) - _MOST_WARNINGS
            log.warning("warning: skipped %d more: `priorchain preview` lists them all", more)
        for cause, count in self.dropped.items():
            log.warning("warning: dropped %s: %d", cause, count)
        for warning in self.warnings:
            log.warning("warning: %s", warning)
        if self.cut_short:
            log.warning("warning: records cut short to fit the context: %d", self.cut_short)
