"""What was read of a corpus, and what was not."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Tally:
    documents: int = 0
    skipped: dict[Path, str] = field(default_factory=dict)  # files, each with its cause
    dropped: Counter[str] = field(default_factory=Counter)  # records and their parts, by cause
    cut_short: int = 0  # records that were longer than the context

    def start_again(self) -> None:
        self.documents = self.cut_short = 0
        self.dropped.clear()
