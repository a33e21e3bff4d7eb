"""Keeping part of a member's text out of its training, to judge rounds on.

The part is made of *items*: a record, or a passage of plain text.
Items are known by their content, so it does not matter which file they are in.
"""

import hashlib
import heapq
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import Field

from priorchain.chain.file_model import FileModel
from priorchain.member.corpus.corpus import Corpus
from priorchain.member.corpus.passages import passages
from priorchain.member.corpus.records import Chat, Pair, Record, Text
from priorchain.member.corpus.tally import Tally
from priorchain.member.corpus.text_files import OnBytes
from priorchain_ledger import Reason, Rejected

ONE_IN, LEAST_ITEMS, MOST_ITEMS = 10, 16, 500
MAX_GIVEN_ITEMS = 1_000_000
_START = 48  # characters by which a passage is looked up


class Holdout(ABC):
    @abstractmethod
    def held(self, item: str) -> int:
        """How many characters at the start of an item are held out."""

    def outside(self, text: Corpus) -> Corpus:
        return _Part.of(text, self._outside, "outside the holdout")

    def inside(self, text: Corpus) -> Corpus:
        return _Part.of(text, self._inside, "of the holdout")

    def _outside(self, record: Record) -> Iterator[Record]:
        if not isinstance(record, Text):
            yield from [] if self.held(_identity(record)) else [record]
            return
        # Still one document, since the privacy guard of logits counts those.
        rest = filter(None, map(self._remainder, passages(record.chunks)))
        if first := next(rest, None):
            yield replace(record, chunks=chain([first], rest))

    def _remainder(self, passage: str) -> str:
        length = self.held(passage.strip())
        return passage.lstrip()[length:].lstrip() if length else passage

    def _inside(self, record: Record) -> Iterator[Record]:
        if not isinstance(record, Text):
            yield from [record] if self.held(_identity(record)) else []
            return
        for item in _items(record):
            if length := self.held(item):
                yield replace(record, chunks=(item[:length],))


class Mark(NamedTuple):
    """Hashes of an item. With the first, a passage is still found after text is appended to it."""

    whole: str
    start: str
    length: int

    @classmethod
    def of(cls, item: str) -> "Mark":
        return cls(_hash(item), _hash(item[:_START]), len(item))


class Marks(FileModel):
    version: Literal[1] = 1
    marks: tuple[Mark, ...] = Field(min_length=1, max_length=MOST_ITEMS)


class PinnedHoldout(Holdout):
    """Chosen once, and the same however the text grows. Its file holds hashes, and no text."""

    def __init__(self, marks: Iterable[Mark]) -> None:
        self._wholes, self._found = set[str](), set[str]()
        self._lengths: dict[str, set[int]] = {}
        for mark in marks:
            self._wholes.add(mark.whole)
            self._lengths.setdefault(mark.start, set()).add(mark.length)

    @classmethod
    def kept_in(cls, file: Path, text: Corpus, on_bytes: OnBytes | None = None) -> Self:
        if not file.exists():
            Marks(marks=tuple(_choose(text.records(on_bytes)))).save(file)
        return cls(Marks.load(file).marks)

    def __len__(self) -> int:
        return len(self._wholes)

    @property
    def missing(self) -> int:
        """The items that no reading of the text has come upon."""
        return len(self._wholes - self._found)

    def held(self, item: str) -> int:
        for length in sorted(self._lengths.get(_hash(item[:_START]), ()), reverse=True):
            if length <= len(item) and (whole := _hash(item[:length])) in self._wholes:
                self._found.add(whole)
                return length
        return 0


class GivenHoldout(Holdout):
    """Files that the member keeps apart. Copies of their items may still be in its text."""

    def __init__(self, holdout: Corpus) -> None:
        items = chain.from_iterable(map(_items, holdout.records()))
        self._wholes = set(map(_hash, islice(items, MAX_GIVEN_ITEMS)))
        if next(items, None) is not None:
            cause = f"the holdout has more than {MAX_GIVEN_ITEMS:,} records or passages"
            raise Rejected(Reason.TOO_LARGE, f"{cause}: a few hundred are enough")

    def held(self, item: str) -> int:
        return len(item) if _hash(item) in self._wholes else 0


@dataclass(frozen=True, kw_only=True)
class _Part(Corpus):
    keep: Callable[[Record], Iterator[Record]]
    title: str

    @classmethod
    def of(cls, text: Corpus, keep: Callable[[Record], Iterator[Record]], title: str) -> Self:
        own_count = replace(text, tally=Tally(skipped=text.tally.skipped))
        return cls(**vars(own_count), keep=keep, title=title)

    def records(self, on_bytes: OnBytes | None = None) -> Iterator[Record]:
        return chain.from_iterable(map(self.keep, super().records(on_bytes)))

    def nothing_found(self, what: str = "text") -> Rejected:
        return super().nothing_found(f"text {self.title}")


def _choose(records: Iterable[Record]) -> list[Mark]:
    """Those with the smallest hashes, so that a copy counts once and the order does not matter."""
    enough, marks = ONE_IN * MOST_ITEMS, set[Mark]()
    for item in chain.from_iterable(map(_items, records)):
        marks.add(Mark.of(item))
        if len(marks) > 2 * enough:
            marks = set(heapq.nsmallest(enough, marks))
    if (count := min(len(marks), enough)) < 4:
        cause = f"the text has {count} different records or passages, and a holdout takes 1 in 4"
        raise Rejected(Reason.BAD_FILE, f"{cause}: add text, or name a holdout with --holdout")
    return heapq.nsmallest(max(count // ONE_IN, min(LEAST_ITEMS, count // 4)), marks)


def _items(record: Record) -> Iterator[str]:
    if isinstance(record, Text):
        return filter(None, map(str.strip, passages(record.chunks)))
    return iter([_identity(record)])


def _identity(record: Pair | Chat) -> str:
    content: object
    if isinstance(record, Pair):
        content = record.prompt, record.completion
    else:
        content = record.messages, record.tools
    return _hash(json.dumps(content, sort_keys=True, default=str))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
