"""What was read of a corpus, and what was not."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

NOTHING_TO_LEARN = "records with nothing for an adapter to learn"


@dataclass
class Tally:
    read: Counter[Path] = field(default_factory=Counter)  # documents, by file
    skipped: dict[Path, str] = field(default_factory=dict)  # files, each with its cause
    dropped: Counter[str] = field(default_factory=Counter)  # records and their parts, by cause
    cut_short: int = 0  # records that were longer than the context

    @property
    def documents(self) -> int:
        return self.read.total()

    def start_again(self) -> None:
        self.read.clear()
        self.dropped.clear()
        self.cut_short = 0
