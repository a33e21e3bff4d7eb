"""Users' text as a stream of documents: a file, a line of JSON Lines, or a row of CSV."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import tee
from pathlib import Path
from typing import Any

from priorchain.corpus.records import Chat, Pair, Record, Text
from priorchain.corpus.tally import Tally
from priorchain.corpus.text_files import (
    MAX_LINE,
    NOT_TEXT,
    OnBytes,
    TextFile,
    check_encoding,
    expand,
)


@dataclass(frozen=True)
class Corpus:
    files: tuple[Path, ...]
    encoding: str
    field: str
    tally: Tally  # of the latest pass over the records

    @classmethod
    def find(
        cls, paths: Iterable[str | Path], *, encoding: str = "utf-8", field: str = "text"
    ) -> "Corpus":
        """From files, folders and globs. `field` names the text in JSON Lines and CSV."""
        check_encoding(encoding)
        tally = Tally()
        files = (f for path in paths for f in expand(Path(path).expanduser(), encoding, tally))
        return cls(tuple(dict.fromkeys(files)), encoding, field, tally)

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files)

    def records(self, on_bytes: OnBytes | None = None) -> Iterator[Record]:
        self.tally.start_again()
        for path in self.files:
            for record in self._records(TextFile(path, self.encoding, on_bytes)):
                self.tally.documents += 1
                yield record

    def _records(self, file: TextFile) -> Iterator[Record]:
        match Path(file.path.name.lower().removesuffix(".gz")).suffix:
            case ".jsonl" | ".ndjson":
                yield from _json_lines(file, self.field)
            case ".csv" | ".tsv":
                yield from _rows(file, self.field.casefold())
            case _:
                yield Text(file, str(file.path))


def _json_lines(file: TextFile, field: str) -> Iterator[Record]:
    for number, line in enumerate(file.lines(), start=1):
        if not line.strip():
            continue
        try:
            yield _record(json.loads(line), field, f"{file.path}: line {number}")
        except json.JSONDecodeError as error:
            raise file.unreadable(number, f"is not JSON ({error.msg})") from error
        except (ValueError, RecursionError) as error:
            raise file.unreadable(number, str(error)) from error


def _clean(text: str) -> str:
    if NOT_TEXT.search(text):
        raise ValueError("has an escaped NUL or half a surrogate pair")
    return io.StringIO(text, newline=None).read()  # escaped line ends too


def _rows(file: TextFile, column: str) -> Iterator[Record]:
    csv.field_size_limit(MAX_LINE)
    lines, ahead = tee(file.lines())
    first = next((line for line in ahead if line.strip('\n\t ,;"')), "")
    del ahead  # or it would keep every line
    # Spreadsheets use any of these. The right one is that which sets our column apart.
    delimiter = max(",;\t", key=lambda d: column in _names(next(csv.reader([first], delimiter=d))))
    reader = csv.reader(lines, delimiter=delimiter, strict=True)
    rows = (row for row in reader if any(map(str.strip, row)))
    try:
        header = _names(next(rows, [column]))
        if header.count(column) != 1:
            cause = f"needs one column {column!r}, and has {header!r:.200}: see --field"
            raise file.unreadable(reader.line_num, cause)
        for row in rows:
            if len(row) != len(header):  # most likely an unquoted comma, which cuts the text
                cause = f"has {len(row)} cells, and the header has {len(header)}"
                raise file.unreadable(reader.line_num, cause)
            yield Text((row[header.index(column)],), f"{file.path}: line {reader.line_num}")
    except csv.Error as error:
        raise file.unreadable(reader.line_num, f"is not CSV ({error})") from error


def _names(header: list[str]) -> list[str]:
    return [name.strip().casefold() for name in header]


def _record(record: Any, field: str, source: str) -> Record:
    if not isinstance(record, dict):
        raise ValueError("is not a JSON object")
    if field not in record and "prompt" in record and "completion" in record:
        return Pair(_clean(record["prompt"]), _clean(record["completion"]), source)
    if field not in record and "messages" not in record:
        raise ValueError(f"has no {field!r} or 'messages', only {[*record]!r:.200}: see --field")
    match record.get(field, record.get("messages")):
        case str(text):
            return Text((_clean(text),), source)
        case None | []:
            return Text((), source)
        case list(listed):
            messages = tuple(m | {"content": _clean(m["content"])} for m in map(_message, listed))
            answers = tuple(at for at, m in enumerate(messages) if m["role"] == "assistant")
            return Chat(messages, answers, source=source)
    raise ValueError(f"has a {field!r} that is neither text nor a list of messages")


def _message(message: Any) -> dict[str, str]:
    match message:
        case {"role": str(role), "content": str(content)}:
            return {"role": role, "content": content}
        case {"role": str(role), "content": list(parts)}:
            texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
            return {"role": role, "content": "\n".join(t for t in texts if isinstance(t, str))}
        case {"role": str(role), "content": None} | {"role": str(role), "tool_calls": _}:
            return {"role": role, "content": ""}
    raise ValueError("has a message without a role and a text content")
