"""One file's records. Its name says how it is stored."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from priorchain.member.corpus import csv_files, json_files, messages
from priorchain.member.corpus.csv_files import Quoting
from priorchain.member.corpus.layouts import Layout
from priorchain.member.corpus.limits import MAX_RECORD, Flaw, Passed, PlacedRows, Unreadable
from priorchain.member.corpus.records import Labelled, Record, Text
from priorchain.member.corpus.sources import Source
from priorchain.member.corpus.tally import Tally
from priorchain.member.corpus.text_files import COMPRESSIONS, TextFile, check_not_lfs_pointer

_JSON, _CSV = (".json", ".jsonl", ".ndjson"), (".csv", ".tsv")
_ARROW = (".parquet", ".arrow", ".feather")
_NOT_READ = {
    (".xlsx", ".xlsm", ".xls"): "an Excel workbook: save it as CSV UTF-8",
    (".ods", ".numbers"): "a spreadsheet: export it as CSV",
    (".docx", ".odt", ".rtf"): "a Word document or the like: save it as plain text",
    (".pdf",): "a PDF: extract its text, as with `pdftotext`",
    (".zip", ".tar", ".tgz", ".7z", ".rar"): "an archive: unpack it",
    (".sqlite", ".sqlite3"): "a SQLite database: export a table as CSV",
    (".pkl", ".pickle", ".avro", ".orc"): "a pickle, Avro or ORC file: save it as Parquet",
}


def holds_rows(path: Path) -> bool:
    return _suffix(path) in (*_JSON, *_CSV, *_ARROW)


@dataclass(frozen=True)
class Manner:
    """How a file is read."""

    layout: Layout
    quoting: Quoting | None = None
    drops_flaws: bool = False  # or else the first bad row stops the reading
    is_private: bool = False  # then no row may change whether or how another is read
    is_named: bool = False  # by the user, and not found in a folder
    rows_key: str | None = None  # under which a JSON object lists the rows


def records(file: TextFile, manner: Manner, tally: Tally) -> Iterator[Record]:
    path, suffix = file.path, _suffix(file.path)
    if path.is_file():  # a pipe can be read only once
        check_not_lfs_pointer(path)
    for suffixes, advice in _NOT_READ.items():
        if suffix in suffixes:
            raise Unreadable(path, f"it is {advice}")
    if holds_rows(path):
        file = replace(file, keeps_flaws=manner.drops_flaws)
        manner = (
            _with_wrapper(file, manner) if suffix == ".json" else replace(manner, rows_key=None)
        )
        rows = _rows(file, manner)
        yield from from_rows(path, rows, manner, tally)
    elif manner.layout.unit:
        raise Unreadable(path, "it has no fields, and --privacy-unit needs JSON, CSV or Parquet")
    elif manner.layout.needs_labels:
        raise Unreadable(path, "it has no labels: a classifier needs CSV, TSV, JSON or Parquet")
    elif manner.layout.is_labelled:
        yield from _to_be_labelled(file, manner)
    elif suffix == ".ipynb":
        yield from _from_notebook(file, tally.dropped)
    elif path.is_file() and not any(map(str.strip, TextFile(path, file.encoding))):
        tally.dropped["empty files"] += 1
    else:
        yield Text(file, str(path), path=str(path))


def from_rows(source: Source, rows: PlacedRows, manner: Manner, tally: Tally) -> Iterator[Record]:
    place = None
    for place, row in rows:
        if isinstance(row, Passed):
            tally.dropped[row.cause] += 1
            continue
        try:
            if isinstance(row, Flaw):
                raise ValueError(row.cause)
            record = manner.layout.record(row, f"{source}: {place}", tally)
        except ValueError as error:
            if not manner.drops_flaws:
                raise Unreadable(source, f"{place} {error}") from error
            tally.drop_flawed(f"cannot be read in {source}", f"{place} {error}")
        else:
            if record:
                yield record
    if place is None:
        tally.dropped["empty files"] += 1


def _with_wrapper(file: TextFile, manner: Manner) -> Manner:
    """An API's export is an object that lists the rows. `--field` may name that list too."""
    layout = manner.layout
    if manner.rows_key or not file.path.is_file():
        return manner
    only_key = layout.forms[0].keys[0] if [len(form.keys) for form in layout.forms] == [1] else None
    own_keys = [key for form in layout.forms for key in form.keys if key != only_key]
    key = json_files.wrapper_key(replace(file, on_bytes=None), unless=own_keys)
    if key and key == only_key and not layout.is_labelled:
        usual = Layout.choose(None, None, (), None)
        layout = replace(usual, unit=layout.unit, answering=layout.answering)
    return replace(manner, layout=layout, rows_key=key)


def _rows(file: TextFile, manner: Manner) -> PlacedRows:
    suffix, layout = _suffix(file.path), manner.layout
    if suffix in _JSON:
        one_a_line = manner.is_private and suffix != ".json"
        return json_files.rows(file, one_a_line=one_a_line, inside=manner.rows_key)
    if suffix in _CSV:
        return csv_files.rows(file, layout, manner.quoting, is_tsv=suffix == ".tsv")
    if file.path.suffix.lower() != suffix:
        raise Unreadable(file.path, "Parquet and Arrow compress themselves: decompress it first")
    from priorchain.member.corpus import arrow_files  # pyarrow is slow to load

    return arrow_files.rows(file.path, layout, file.on_bytes, is_parquet=suffix == ".parquet")


def _to_be_labelled(file: TextFile, manner: Manner) -> Iterator[Record]:
    """A file that was named has a text on each line. One in a folder is one text."""
    if manner.is_named:
        for number, line in enumerate(file.lines(), start=1):
            if line.strip():
                yield Labelled(line.strip(), "", f"{file.path}: line {number}")
    else:
        start = next(Text(file).pieces(MAX_RECORD), Text(()))
        yield Labelled("".join(start.chunks).strip(), "", str(file.path))


def _from_notebook(file: TextFile, dropped: Counter[str]) -> Iterator[Record]:
    source = json_files.notebook(file)
    try:
        source = messages.clean(source)
    except ValueError as error:
        raise Unreadable(file.path, f"it {error}") from error
    if source.strip():
        yield Text((source,), str(file.path), path=str(file.path))
    else:
        dropped["empty files"] += 1


def _suffix(path: Path) -> str:
    name = Path(path.stem) if path.suffix.lower() in COMPRESSIONS else path
    return name.suffix.lower()
