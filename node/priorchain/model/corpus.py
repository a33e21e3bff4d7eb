"""Users' text as a stream of documents: a file, a line of JSON Lines, or a row of CSV."""

import codecs
import csv
import glob
import gzip
import io
import json
import logging
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from priorchain_ledger import Reason, Rejected

log = logging.getLogger(__name__)

MAX_RECORD = 2**24  # characters in a line of JSON Lines or a cell of CSV
_CHUNK = 2**16

Document = Iterable[str]  # in chunks, since a file may not fit in memory
Chat = list[dict[str, str]]  # each message has a role and a content
OnBytes = Callable[[int], None]

# A decoder works ahead of the lines. Marking the place lets the error name the right one.
codecs.register_error("priorchain.mark", lambda error: ("\udcff", error.end))
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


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
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise Rejected(Reason.BAD_ARGUMENT, f"{encoding!r} is not a text encoding") from None
        files = (file for path in paths for file in _expand(Path(path).expanduser(), encoding))
        return cls(tuple(dict.fromkeys(files)), encoding, field)

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files)

    def documents(
        self, render: Callable[[Chat], str] = plain_chat, on_bytes: OnBytes | None = None
    ) -> Iterator[Document]:
        """Finish with each document before asking for the next."""
        for path in self.files:
            kind = Path(path.name.lower().removesuffix(".gz")).suffix
            if kind in (".jsonl", ".ndjson"):
                yield from self._json_lines(path, render, on_bytes)
            elif kind in (".csv", ".tsv"):
                yield from self._rows(path, "," if kind == ".csv" else "\t", on_bytes)
            else:
                yield self._read(path, lambda file: file.read(_CHUNK), on_bytes)

    def _json_lines(
        self, path: Path, render: Callable[[Chat], str], on_bytes: OnBytes | None
    ) -> Iterator[Document]:
        for number, line in enumerate(self._lines(path, on_bytes), start=1):
            if not line.strip():
                continue
            try:
                text = _text_of(json.loads(line), self.field, render)
            except json.JSONDecodeError as error:
                raise _unreadable(path, number, f"is not JSON ({error.msg})") from error
            except (ValueError, RecursionError) as error:
                raise _unreadable(path, number, str(error)) from error
            if _NOT_TEXT.search(text):
                raise _unreadable(path, number, "has an escaped NUL or half a surrogate pair")
            yield [_unix_line_ends(text)]

    def _rows(self, path: Path, delimiter: str, on_bytes: OnBytes | None) -> Iterator[Document]:
        csv.field_size_limit(MAX_RECORD)
        reader = csv.reader(self._lines(path, on_bytes), delimiter=delimiter, strict=True)
        rows = (row for row in reader if any(map(str.strip, row)))
        try:
            header = [name.strip().casefold() for name in next(rows, [self.field])]
            if header.count(self.field.casefold()) != 1:
                cause = f"needs one column {self.field!r}, and has {header!r:.200}: see --field"
                raise _unreadable(path, reader.line_num, cause)
            for row in rows:
                if len(row) != len(header):  # most likely an unquoted comma, which cuts the text
                    cause = f"has {len(row)} cells, and the header has {len(header)}"
                    raise _unreadable(path, reader.line_num, cause)
                yield [row[header.index(self.field.casefold())]]
        except csv.Error as error:
            raise _unreadable(path, reader.line_num, f"is not CSV ({error})") from error

    def _lines(self, path: Path, on_bytes: OnBytes | None) -> Iterator[str]:
        lines = self._read(path, lambda file: file.readline(MAX_RECORD + 1), on_bytes)
        for number, line in enumerate(lines, start=1):
            if len(line) > MAX_RECORD:
                raise _unreadable(path, number, f"is longer than {MAX_RECORD} characters")
            yield line

    def _read(
        self, path: Path, take: Callable[[TextIO], str], on_bytes: OnBytes | None
    ) -> Iterator[str]:
        line = 1
        with _open(path, self.encoding, on_bytes) as file:
            for text in chain([take(file).removeprefix("\ufeff")], iter(lambda: take(file), "")):
                if flaw := _NOT_TEXT.search(text):
                    cause = f"is not {self.encoding.upper()} text: see --encoding"
                    line += text.count("\n", 0, flaw.start())
                    raise _unreadable(path, line, _BINARY if "\0" in text else cause)
                line += text.count("\n")
                yield text


_BINARY = "has NUL bytes, so it is binary, or UTF-16 and needs --encoding"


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


def _unix_line_ends(text: str) -> str:
    return io.StringIO(text, newline=None).read()


class _Counted(io.FileIO):
    on_bytes: OnBytes | None = None

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer) or 0
        if self.on_bytes:
            self.on_bytes(count)
        return count


@contextmanager
def _open(path: Path, encoding: str, on_bytes: OnBytes | None = None) -> Iterator[TextIO]:
    try:
        with _Counted(path) as raw:
            raw.on_bytes = on_bytes
            data: Any = io.BufferedReader(raw)
            if path.suffix.lower() == ".gz":
                data = gzip.GzipFile(fileobj=data)
            with io.TextIOWrapper(data, encoding, errors="priorchain.mark") as file:
                yield file
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Rejected(Reason.BAD_FILE, f"cannot read {path}: {cause}") from error


def _expand(path: Path, encoding: str) -> Iterator[Path]:
    """A file that was named must be text. One that was only found may be skipped."""
    if path.exists() and not path.is_dir():
        yield path
        return
    matches = [str(path)] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
    if not matches:
        raise Rejected(Reason.BAD_FILE, f"there is no file or folder {path}")
    for file in dict.fromkeys(f for match in sorted(matches) for f in _walk(Path(match))):
        with _open(file, encoding) as opened:
            is_binary = "\0" in opened.read(8192)
        if is_binary:
            log.warning("skipping %s: it %s", file, _BINARY)
        else:
            yield file


def _walk(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir():
        for entry in sorted(path.iterdir()):
            is_link_to_folder = entry.is_symlink() and entry.is_dir()
            if not (entry.name.startswith(".") or entry.name == "__pycache__" or is_link_to_folder):
                yield from _walk(entry)


def _unreadable(path: Path, line: int, cause: str) -> Rejected:
    return Rejected(Reason.BAD_FILE, f"cannot read {path}: line {line} {cause}")
