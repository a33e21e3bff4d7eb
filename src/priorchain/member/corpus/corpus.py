"""Users' files and rows as one stream of records."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from os.path import exists, realpath

from priorchain.member.corpus import containers
from priorchain.member.corpus.csv_files import Quoting
from priorchain.member.corpus.layouts import Layout, LayoutName
from priorchain.member.corpus.limits import Unreadable
from priorchain.member.corpus.records import Record, plain_text
from priorchain.member.corpus.sources import Records, Rows, Source, sources_of
from priorchain.member.corpus.tally import Tally
from priorchain.member.corpus.text_files import OnBytes, TextFile, check_encoding
from priorchain_ledger import Reason, Rejected

_TRIAL = 2**20  # characters of a file that show whether it can be read


@dataclass(frozen=True)
class Corpus:
    sources: tuple[Source, ...]
    encoding: str
    quoting: Quoting | None
    layout: Layout
    tally: Tally  # of the latest pass over the records

    @classmethod
    def find(
        cls,
        records: Records,
        *,
        encoding: str = "utf-8",
        quoting: Quoting | None = None,
        layout: LayoutName | None = None,
        field: str | None = None,
        question_field: str | None = None,
        answer_field: str | None = None,
        unit_field: str | None = None,
    ) -> "Corpus":
        """A file that is named must be readable. One that a folder or glob found may be skipped."""
        from priorchain.member.corpus import folders  # git's library is slow to load

        check_encoding(encoding)
        chosen, tally = Layout.choose(layout, field, question_field, answer_field), Tally()
        chosen = replace(chosen, unit=unit_field or "")
        files: dict[str | Rows, Source] = {}  # by real path, so that none is read twice
        for path in sources_of(records):
            if isinstance(path, Rows):
                files[path] = path
                continue
            if exists(path) and not path.is_dir():  # noqa: PTH110 (a long name would raise)
                files.setdefault(realpath(path), path)
                continue
            for file in folders.expand(path, tally.skipped):
                if cause := _fault(TextFile(file, encoding), chosen, quoting):
                    tally.skipped[file] = cause
                else:
                    files.setdefault(realpath(file), file)
        tally.skipped = {f: why for f, why in tally.skipped.items() if realpath(f) not in files}
        return cls(tuple(files.values()), encoding, quoting, chosen, tally)

    @property
    def size(self) -> int:
        """Bytes of files and rows in memory, which is what `records` reports as it reads."""
        return sum(len(s.held) if isinstance(s, Rows) else s.stat().st_size for s in self.sources)

    def records(self, on_bytes: OnBytes | None = None) -> Iterator[Record]:
        self.tally.start_again()
        for source in self.sources:
            for record in self._records_in(source, on_bytes):
                self.tally.read[source] += 1
                yield record

    def _records_in(self, source: Source, on_bytes: OnBytes | None) -> Iterator[Record]:
        layout, dropped = self.layout, self.tally.dropped
        if isinstance(source, Rows):
            return containers.from_rows(source, source.read(layout, on_bytes), layout, dropped)
        file = TextFile(source, self.encoding, on_bytes)
        return containers.records(file, layout, self.quoting, dropped)

    def nothing_found(self, what: str = "text") -> Rejected:
        """The error for a corpus that gave nothing, with the likeliest reasons."""
        where = ", ".join(map(str, self.sources[:3])) or "what was given"
        # A file that should have held the records says more than a hidden one or a README.
        skipped = sorted(self.tally.skipped.items(), key=lambda s: not containers.holds_rows(s[0]))
        reasons = [f"{file} was skipped, as {cause}" for file, cause in skipped[:2]]
        reasons += [f"dropped {cause}: {count}" for cause, count in self.tally.dropped.items()]
        return Rejected(Reason.BAD_FILE, "; ".join([f"there is no {what} in {where}", *reasons]))


def _fault(file: TextFile, layout: Layout, quoting: Quoting | None) -> str | None:
    """A later fault stops the command: that file is the user's data, and is damaged."""
    length = 0
    try:
        for record in containers.records(file, layout, quoting, Counter()):
            for chunk in plain_text(record):
                if (length := length + len(chunk)) > _TRIAL:
                    return None
    except Unreadable as error:
        return error.cause
    return None
