"""One file's records. Its name says how it is stored."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from priorchain.member.corpus import csv_files, json_files, messages
from priorchain.member.corpus.csv_files import Quoting
from priorchain.member.corpus.layouts import Layout
from priorchain.member.corpus.limits import Unreadable
from priorchain.member.corpus.records import Record, Text
from priorchain.member.corpus.sources import Source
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


def records(
    file: TextFile, layout: Layout, quoting: Quoting | None, dropped: Counter[str]
) -> Iterator[Record]:
    path, suffix = file.path, _suffix(file.path)
    if path.is_file():  # a pipe can be read only once
        check_not_lfs_pointer(path)
    for suffixes, advice in _NOT_READ.items():
        if suffix in suffixes:
            raise Unreadable(path, f"it is {advice}")
    if holds_rows(path):
        yield from from_rows(path, _rows(file, layout, quoting), layout, dropped)
    elif layout.unit:
        raise Unreadable(path, "it has no fields, and --privacy-unit needs JSON, CSV or Parquet")
    elif suffix == ".ipynb":
        yield from _from_notebook(file, dropped)
    elif path.is_file() and not any(map(str.strip, TextFile(path, file.encoding))):
        dropped["empty files"] += 1
    else:
        yield Text(file, str(path))


def from_rows(
    source: Source, rows: Iterable[tuple[str, Any]], layout: Layout, dropped: Counter[str]
) -> Iterator[Record]:
    """Each row comes with its place in the source."""
    place = None
    for place, row in rows:
        try:
            record = layout.record(row, f"{source}: {place}", dropped)
        except ValueError as error:
            raise Unreadable(source, f"{place} {error}") from error
        if record:
            yield record
    if place is None:
        dropped["empty files"] += 1


def _rows(file: TextFile, layout: Layout, quoting: Quoting | None) -> Iterator[tuple[str, Any]]:
    suffix = _suffix(file.path)
    if suffix in _JSON:
        return json_files.rows(file)
    if suffix in _CSV:
        return csv_files.rows(file, layout, quoting, is_tsv=suffix == ".tsv")
    if file.path.suffix.lower() != suffix:
        raise Unreadable(file.path, "Parquet and Arrow compress themselves: decompress it first")
    from priorchain.member.corpus import arrow_files  # pyarrow is slow to load

    return arrow_files.rows(file.path, layout, file.on_bytes, is_parquet=suffix == ".parquet")


def _from_notebook(file: TextFile, dropped: Counter[str]) -> Iterator[Record]:
    source = json_files.notebook(file)
    try:
        source = messages.clean(source)
    except ValueError as error:
        raise Unreadable(file.path, f"it {error}") from error
    if source.strip():
        yield Text((source,), str(file.path))
    else:
        dropped["empty files"] += 1


def _suffix(path: Path) -> str:
    name = Path(path.stem) if path.suffix.lower() in COMPRESSIONS else path
    return name.suffix.lower()
