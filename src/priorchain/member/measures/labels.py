"""How well a classifier labels some records."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

_MOST_CONFUSIONS = 10


@dataclass(frozen=True)
class LabelScore:
    label: str
    records: int
    precision: float | None  # none if it was never chosen
    recall: float | None  # none if no record has it


@dataclass(frozen=True)
class Confusion:
    label: str
    taken_for: str
    records: int


@dataclass(frozen=True)
class PrivacyCost:
    """Shares of right labels, among the records that were tested."""

    records: int
    tested: int
    labels: int
    base: float  # by the labels' names alone
    private: float
    no_privacy: float  # in one round


class Confusions:
    """A record with several labels is right if any of them was chosen."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels, self._counts = labels, Counter[tuple[int, int]]()

    def add(self, right: Sequence[Sequence[int]], chosen: Sequence[int]) -> None:
        pairs = zip(right, chosen, strict=True)
        self._counts.update((one if one in own else own[0], one) for own, one in pairs)

    @property
    def records(self) -> int:
        return self._counts.total()

    @property
    def accuracy(self) -> float:
        return sum(n for (right, one), n in self._counts.items() if right == one) / self.records

    def by_label(self) -> list[LabelScore]:
        had, chosen = Counter[int](), Counter[int]()
        for (right, one), count in self._counts.items():
            had[right] += count
            chosen[one] += count
        return [
            LabelScore(
                label=self._labels[at],
                records=had[at],
                precision=self._counts[at, at] / chosen[at] if chosen[at] else None,
                recall=self._counts[at, at] / had[at] if had[at] else None,
            )
            for at in sorted(had.keys() | chosen.keys())
        ]

    def commonest(self) -> list[Confusion]:
        return [
            Confusion(self._labels[right], self._labels[one], count)
            for (right, one), count in self._counts.most_common()
            if right != one
        ][:_MOST_CONFUSIONS]
