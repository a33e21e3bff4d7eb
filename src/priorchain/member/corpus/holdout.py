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
from priorchain.member.corpus.seen import SeenItems
from priorchain.member.corpus.tally import Tally
from priorchain.member.corpus.text_files import OnBytes
from priorchain_ledger import Reason, Rejected

ONE_IN, LEAST_ITEMS, MOST_ITEMS = 10, 16, 500  # when it is first chosen
_LEAST_OF_THE_NEW, _MOST_IN_ALL = 4, 4_000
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
            yield from [] if self._holds(record) else [record]
            return
        # Still one document, since the privacy guard of logits counts those.
        rest = filter(None, map(self._remainder, passages(record.chunks)))
        if first := next(rest, None):
            yield replace(record, chunks=chain([first], rest))

    def _holds(self, record: Record) -> bool:
        return any(self.held(item) for one in (record, *record.formerly) for item in _items(one))

    def _remainder(self, passage: str) -> str:
        length = self.held(passage.strip())
        return passage.lstrip()[length:].lstrip() if length else passage

    def _inside(self, record: Record) -> Iterator[Record]:
        if not isinstance(record, Text):
            yield from [record] if self._holds(record) else []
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
    marks: tuple[Mark, ...] = Field(min_length=1, max_length=_MOST_IN_ALL)


class PinnedHoldout(Holdout):
    """It takes its share of new items, and never one that was in the text before.

    Its files hold hashes, and no text.
    """

    def __init__(self, marks: Iterable[Mark], seen: SeenItems | None = None) -> None:
        self._seen = seen
        self._wholes, self._found = set[str](), set[str]()
        self._lengths: dict[str, set[int]] = {}
        for mark in marks:
            self._wholes.add(mark.whole)
            self._lengths.setdefault(mark.start, set()).add(mark.length)

    @classmethod
    def kept_in(cls, file: Path, text: Corpus, on_bytes: OnBytes | None = None) -> Self:
        seen = SeenItems(file.with_suffix(".db"))
        if not file.exists():
            Marks(marks=tuple(_choose(text.records(on_bytes)))).save(file)
            seen.forget_all()
        marks, items_before = Marks.load(file).marks, seen.items
        with seen.noting():
            new = _unseen(text.records(), seen)
            # With none noted, as under release 0.2, all of the text may have been trained on.
            if items_before and (taken := _share_of(new, len(marks) / items_before)):
                marks = (*marks, *taken)[-_MOST_IN_ALL:]
                Marks(marks=marks).save(file, overwrite=True)
        return cls(marks, seen)

    def outside(self, text: Corpus) -> Corpus:
        """The text may have grown again since it was looked at."""
        return _Part.of(text, self._noted_outside, "outside the holdout", self._commit)

    def _noted_outside(self, record: Record) -> Iterator[Record]:
        if self._seen is not None and not isinstance(record, Text):
            self._seen.add(_keys_of(record, _identity(record)))
        return self._outside(record)

    def _commit(self) -> None:
        if self._seen is not None:
            self._seen.commit()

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
    when_read: Callable[[], None]

    @classmethod
    def of(
        cls,
        text: Corpus,
        keep: Callable[[Record], Iterator[Record]],
        title: str,
        when_read: Callable[[], None] = lambda: None,
    ) -> Self:
        own_count = replace(text, tally=Tally(skipped=text.tally.skipped))
        return cls(**vars(own_count), keep=keep, title=title, when_read=when_read)

    def records(self, on_bytes: OnBytes | None = None) -> Iterator[Record]:
        try:
            yield from chain.from_iterable(map(self.keep, super().records(on_bytes)))
        finally:
            self.when_read()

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


def _unseen(records: Iterable[Record], seen: SeenItems) -> tuple[int, list[Mark]]:
    """How many items are new, and those of them with the smallest hashes. It notes them all."""
    count, marks = 0, list[Mark]()
    for record in records:
        for item in _items(record):
            if seen.add(_keys_of(record, item)):
                count += 1
                marks.append(Mark.of(item))
        if len(marks) > 2 * MOST_ITEMS:
            marks = heapq.nsmallest(MOST_ITEMS, marks)
    return count, heapq.nsmallest(MOST_ITEMS, marks)


def _keys_of(record: Record, item: str) -> list[str]:
    """A passage that was edited is no new text, and nor is a question with a corrected answer."""
    if isinstance(record, Text):
        return [item[:_START], item[-_START:]]
    if isinstance(record, Pair):
        return [record.prompt]
    return [_identity(replace(record, messages=record.messages[:-1]))]


def _share_of(new: tuple[int, list[Mark]], share: float) -> list[Mark]:
    """By their hashes, so that even items that come one at a time give their share."""
    count, smallest = new
    by_chance = sum(int(mark.whole[:8], 16) < min(share, 1 / ONE_IN) * 2**32 for mark in smallest)
    return smallest[: max(by_chance, min(_LEAST_OF_THE_NEW, count // 4))]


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
