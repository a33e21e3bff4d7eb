"""Finding users' files, and decoding each a piece at a time, with errors that name the line."""

import codecs
import glob
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from priorchain.corpus.tally import Tally
from priorchain_ledger import Reason, Rejected

MAX_LINE = 2**24  # characters, where a file is read by lines
NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_CHUNK = 2**16
_BINARY = "has NUL bytes, so it is binary, or UTF-16 and needs --encoding"

OnBytes = Callable[[int], None]

# A decoder works ahead of the lines. Marking the place lets the error name the right one.
codecs.register_error("priorchain.mark", lambda error: ("\udcff", error.end))


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    on_bytes: OnBytes | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return TextFile, (self.path, self.encoding)  # a progress bar cannot be pickled

    def __iter__(self) -> Iterator[str]:
        return self._read(lambda file: file.read(_CHUNK))

    def lines(self) -> Iterator[str]:
        for number, line in enumerate(self._read(lambda file: file.readline(MAX_LINE + 1)), 1):
            if len(line) > MAX_LINE:
                raise self.unreadable(number, f"is longer than {MAX_LINE} characters")
            yield line

    def is_binary(self) -> bool:
        with self._open() as file:
            return "\0" in file.read(8192)

    def unreadable(self, line: int, cause: str) -> Rejected:
        return Rejected(Reason.BAD_FILE, f"cannot read {self.path}: line {line} {cause}")

    def _read(self, take: Callable[[TextIO], str]) -> Iterator[str]:
        line = 1
        with self._open() as file:
            for text in chain([take(file).removeprefix("\ufeff")], iter(lambda: take(file), "")):
                if flaw := NOT_TEXT.search(text):
                    cause = f"is not {self.encoding.upper()} text: see --encoding"
                    line += text.count("\n", 0, flaw.start())
                    raise self.unreadable(line, _BINARY if "\0" in text else cause)
                line += text.count("\n")
                yield text

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        try:
            with _Counted(self.path) as raw:
                raw.on_bytes = self.on_bytes
                data: Any = io.BufferedReader(raw)
                if self.path.suffix.lower() == ".gz":
                    data = gzip.GzipFile(fileobj=data)
                with io.TextIOWrapper(data, self.encoding, errors="priorchain.mark") as file:
                    yield file
        except (OSError, EOFError, zlib.error, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise Rejected(Reason.BAD_FILE, f"cannot read {self.path}: {cause}") from error


class _Counted(io.FileIO):
    on_bytes: OnBytes | None = None

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer) or 0
        if self.on_bytes:
            self.on_bytes(count)
        return count


def check_encoding(encoding: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise Rejected(Reason.BAD_ARGUMENT, f"{encoding!r} is not a text encoding") from None


def expand(path: Path, encoding: str, tally: Tally) -> Iterator[Path]:
    """A file that was named must be text. One that a folder or glob found may be skipped."""
    if path.exists() and not path.is_dir():
        yield path
        return
    matches = [str(path)] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
    if not matches:
        raise Rejected(Reason.BAD_FILE, f"there is no file or folder {path}")
    for file in dict.fromkeys(f for match in sorted(matches) for f in _walk(Path(match))):
        if TextFile(file, encoding).is_binary():
            tally.skipped[file] = f"it {_BINARY}"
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
