"""How one bank does on some records, in a form that every kind shares."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean


@dataclass(frozen=True)
class Marks:
    loss: float  # in nats, for each learned token or each label
    expected: list[str]  # each record's label or answer; plain text has none
    is_right: list[bool]

    @property
    def accuracy(self) -> float | None:
        return fmean(self.is_right) if self.is_right else None

    def by_answer(self) -> dict[str, list[bool]]:
        groups = defaultdict(list)
        for answer, is_right in zip(self.expected, self.is_right, strict=True):
            groups[answer].append(is_right)
        return dict(groups)
