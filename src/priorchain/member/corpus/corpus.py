"""Users' files and rows as one stream of records."""

import heapq
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import islice
from os.path import exists, realpath

from priorchain.member.corpus import containers
from priorchain.member.corpus.cells import folded
from priorchain.member.corpus.containers import Manner
from priorchain.member.corpus.csv_files import Quoting
from priorchain.member.corpus.forms import LayoutName
from priorchain.member.corpus.labelled import labelled_layout
from priorchain.member.corpus.layouts import Layout
from priorchain.member.corpus.limits import Unreadable
from priorchain.member.corpus.records import Record, plain_text
from priorchain.member.corpus.sources import Records, Rows, Source, sources_of
from priorchain.member.corpus.tally import Tally
from priorchain.member.corpus.text_files import OnBytes, TextFile, check_encoding
from priorchain_ledger import Reason, Rejected

_TRIAL = 2**20  # characters of a file that show whether it can be read


_CHOSEN_AMONG = 10_000


class Purpose(Enum):
    """What the records are for, which decides the keys that are read."""

    LANGUAGE = auto()  # a language model
    LABELS = auto()  # a classifier, to learn or to be measured
    LABELLING = auto()  # a classifier, to be labelled


@dataclass(frozen=True)
class Corpus:
    sources: dict[Source, Manner]
    encoding: str
    tally: Tally  # of the latest pass over the records
    skips_faults: bool = False  # whether a file that fails halfway is left, and the rest are read

    @classmethod
    def find(
        cls,
        records: Records,
        *,
        encoding: str = "utf-8",
        quoting: Quoting | None = None,
        layout: LayoutName | None = None,
        field: str | None = None,
        question_field: str | Sequence[str] | None = None,
        answer_field: str | None = None,
        answer_role: Sequence[str] = (),
        rows: str | None = None,
        unit_field: str | None = None,
        purpose: Purpose = Purpose.LANGUAGE,
        is_private: bool = False,
        is_again: bool = False,
    ) -> "Corpus":
        """What is named must be readable. In what a folder or a glob finds, bad rows are dropped.

        With privacy they are dropped everywhere, since stopping would show that there was one. So
        they are when a running member reads `is_again`, since an erasure must take effect.
        """
        from priorchain.member.corpus import folders  # git's library is slow to load

        check_encoding(encoding)
        questions = [question_field] if isinstance(question_field, str) else question_field or ()
        if purpose == Purpose.LANGUAGE:
            chosen = Layout.choose(layout, field, questions, answer_field)
        else:
            needs_labels = purpose == Purpose.LABELS
            chosen = labelled_layout(
                layout, field, questions, answer_field, needs_labels=needs_labels
            )
        chosen = replace(
            chosen, unit=unit_field or "", answering=frozenset(map(folded, answer_role))
        )
        found = Manner(chosen, quoting, drops_flaws=True, is_private=is_private, rows_key=rows)
        is_lenient, tally = is_private or is_again, Tally()
        named = replace(found, drops_flaws=is_lenient, is_named=True)
        # By real path, so that none is read twice.
        sources: dict[str | Rows, tuple[Source, Manner]] = {}
        for source in sources_of(records):
            if isinstance(source, Rows):
                sources[source] = source, named
            elif exists(source) and not source.is_dir():  # noqa: PTH110 (a long name would raise)
                sources.setdefault(realpath(source), (source, named))
            else:
                try:
                    files = folders.expand(source, tally.skipped, is_private=is_private)
                except Rejected as error:
                    if not is_again:
                        raise
                    files, tally.skipped[source] = [], str(error)
                for file in files:
                    if cause := _fault(TextFile(file, encoding), found):
                        tally.skipped[file] = cause
                    else:
                        sources.setdefault(realpath(file), (file, found))
        tally.skipped = {f: why for f, why in tally.skipped.items() if realpath(f) not in sources}
        return cls(dict(sources.values()), encoding, tally, skips_faults=is_lenient)

    @property
    def size(self) -> int:
        """Bytes of files and rows in memory, which is what `records` reports as it reads."""
        return sum(map(_size, self.sources))

    def records(self, on_bytes: OnBytes | None = None) -> Iterator[Record]:
        self.tally.start_again()
        for source in self.sources:
            try:
                for record in self._records_in(source, on_bytes):
                    self.tally.read[source] += 1
                    self.tally.compare_spelling(record)
                    yield record
            except Unreadable as error:
                if not self.skips_faults or isinstance(source, Rows):
                    raise
                self.tally.skipped[source] = error.cause

    def few(self, count: int) -> "Corpus":
        """A fair choice among its first records. Reading it leaves this one's tally alone."""
        records = islice(replace(self, tally=Tally()).records(), _CHOSEN_AMONG)
        chance = random.Random(0)
        chosen = heapq.nsmallest(count, records, key=lambda _: chance.random())
        return _Few(self.sources, self.encoding, Tally(), chosen=chosen)

    def _records_in(self, source: Source, on_bytes: OnBytes | None) -> Iterator[Record]:
        manner = self.sources[source]
        if isinstance(source, Rows):
            rows = source.read(manner.layout, on_bytes)
            return containers.from_rows(source, rows, manner, self.tally)
        return containers.records(TextFile(source, self.encoding, on_bytes), manner, self.tally)

    def nothing_found(self, what: str = "text") -> Rejected:
        """The error for a corpus that gave nothing, with the likeliest reasons."""
        where = ", ".join(map(str, islice(self.sources, 3))) or "what was given"
        # A file that should have held the records says more than a hidden one or a README.
        skipped = sorted(self.tally.skipped.items(), key=lambda s: not containers.holds_rows(s[0]))
        reasons = [f"{file} was skipped, as {cause}" for file, cause in skipped[:2]]
        reasons += [f"dropped {cause}: {count}" for cause, count in self.tally.dropped.items()]
        return Rejected(Reason.BAD_FILE, "; ".join([f"there is no {what} in {where}", *reasons]))


@dataclass(frozen=True, kw_only=True)
class _Few(Corpus):
    chosen: list[Record]

    def records(self, on_bytes: OnBytes | None = None) -> Iterator[Record]:
        return iter(self.chosen)


def _size(source: Source) -> int:
    if isinstance(source, Rows):
        return len(source.held)
    with suppress(OSError):  # reading it will name the cause
        return source.stat().st_size
    return 0


def _fault(file: TextFile, manner: Manner) -> str | None:
    """Why a file holds no record at all. A fault further on in a long text shows as it is read."""
    try:
        first = next(containers.records(file, manner, Tally()), None)
        if first is None:  # read strictly, its first bad row says why
            next(containers.records(file, replace(manner, drops_flaws=False), Tally()), None)
            return None
        length = 0
        for chunk in plain_text(first):
            length += len(chunk)
            if length > _TRIAL:
                break
    except Unreadable as error:
        return error.cause
    return None
