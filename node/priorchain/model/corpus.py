"""Users' text as a stream of documents: a file, a line of JSON Lines, or a row of CSV."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import tee
from pathlib import Path
from typing import Any

from priorchain.model.text_files import (
    MAX_LINE,
    NOT_TEXT,
    OnBytes,
    TextFile,
    check_encoding,
    expand,
)

Document = Iterable[str]  # in chunks, since a file may not fit in memory
Chat = list[dict[str, str]]  # each message has a role and a content


def plain_chat(messages: Chat) -> str:
    return "\n".join(f"{message['role']}: {message['content']}" for message in messages)


@dataclass(frozen=True)
class Corpus:
    files: tuple[Path, ...]
    encoding: str
    field: str

    @classmethod
    def find(
        cls, paths: Iterable[str | Path], *, encoding: str = "utf-8", field: str = "text"
    ) -> "Corpus":
        """From files, folders and globs. `field` names the text in JSON Lines and CSV."""
        check_encoding(encoding)
        files = (file for path in paths for file in expand(Path(path).expanduser(), encoding))
        return cls(tuple(dict.fromkeys(files)), encoding, field)

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files)

    def documents(
        self, render: Callable[[Chat], str] = plain_chat, on_bytes: OnBytes | None = None
    ) -> Iterator[Document]:
        """Finish with each document before asking for the next."""
        for path in self.files:
            file = TextFile(path, self.encoding, on_bytes)
            match Path(path.name.lower().removesuffix(".gz")).suffix:
                case ".jsonl" | ".ndjson":
                    yield from _json_lines(file, self.field, render)
                case ".csv" | ".tsv":
                    yield from _rows(file, self.field.casefold())
                case _:
                    yield file.chunks()


def _json_lines(file: TextFile, field: str, render: Callable[[Chat], str]) -> Iterator[Document]:
    for number, line in enumerate(file.lines(), start=1):
        if not line.strip():
            continue
        try:
            text = _text_of(json.loads(line), field, render)
        except json.JSONDecodeError as error:
            raise file.unreadable(number, f"is not JSON ({error.msg})") from error
        except (ValueError, RecursionError) as error:
            raise file.unreadable(number, str(error)) from error
        if NOT_TEXT.search(text):
            raise file.unreadable(number, "has an escaped NUL or half a surrogate pair")
        yield [io.StringIO(text, newline=None).read()]  # escaped line ends too


def _rows(file: TextFile, column: str) -> Iterator[Document]:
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
            yield [row[header.index(column)]]
    except csv.Error as error:
        raise file.unreadable(reader.line_num, f"is not CSV ({error})") from error


def _names(header: list[str]) -> list[str]:
    return [name.strip().casefold() for name in header]


def _text_of(record: Any, field: str, render: Callable[[Chat], str]) -> str:
    if not isinstance(record, dict):
        raise ValueError("is not a JSON object")
    if field not in record and "messages" not in record:
        raise ValueError(f"has no {field!r} or 'messages', only {[*record]!r:.200}: see --field")
    match record.get(field, record.get("messages")):
        case str(text):
            return text
        case None:
            return ""
        case list(messages):
            return render([_message(message) for message in messages]) if messages else ""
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
