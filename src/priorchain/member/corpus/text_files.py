"""Decompressing and decoding a file a piece at a time, with errors that name the line."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import webencodings  # type: ignore[import-untyped]

from priorchain.member.corpus.limits import MAX_RECORD, Unreadable, check_expansion
from priorchain_ledger import Reason, Rejected

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst", ".zstd")
NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_CHUNK = 2**16
_BINARY = "has NUL bytes: the file is binary, or is UTF-16 with no byte-order mark (see --encoding)"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"

OnBytes = Callable[[int], None]

# A decoder works ahead of the lines. Marking the place lets the error name the right one.
_MARK, UNDECODED = "priorchain.mark", "\udcff"
codecs.register_error(_MARK, lambda error: (UNDECODED, error.end))


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str  # unless the file has a byte-order mark
    on_bytes: OnBytes | None = None
    # Whether what is not text is passed on, for a reader of rows to drop with its row.
    keeps_flaws: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        return TextFile, (self.path, self.encoding)  # a progress bar cannot be pickled

    def __iter__(self) -> Iterator[str]:
        """The text in chunks, with "\\n" for every kind of line end."""
        line_ends, line = io.IncrementalNewlineDecoder(None, translate=True), 1
        for chunk, encoding in self._decoded():
            text = line_ends.decode(chunk)
            if not self.keeps_flaws and (flaw := NOT_TEXT.search(text)):
                cause = f"is not {encoding.upper()} text: see --encoding"
                line += text.count("\n", 0, flaw.start())
                raise self.unreadable(line, _BINARY if "\0" in text else cause)
            line += text.count("\n")
            yield text
        yield line_ends.decode("", final=True)

    def lines(self) -> Iterator[str]:
        """One that is over the limit of a record is given as soon as it is, and cut short there."""
        start: list[str] = []  # of a line that spans chunks
        length = 0
        for chunk in self:
            *whole, rest = chunk.split("\n")
            if whole:
                first = [] if length > MAX_RECORD else ["".join([*start, whole[0]])]
                yield from (line + "\n" for line in [*first, *whole[1:]])
                start, length = [], 0
            if length <= MAX_RECORD:
                start.append(rest)
                length += len(rest)
                if length > MAX_RECORD:
                    yield "".join(start)
        if 0 < length <= MAX_RECORD:
            yield "".join(start)

    def unreadable(self, line: int, cause: str) -> Unreadable:
        return Unreadable(self.path, f"line {line} {cause}")

    def _decoded(self) -> Iterator[tuple[str, str]]:
        otherwise = webencodings.Encoding(self.encoding, codecs.lookup(self.encoding))
        try:
            if otherwise.codec_info.name == "utf-32":  # its mark begins like that of UTF-16
                chunks, encoding = codecs.iterdecode(self._bytes(), "utf-32", _MARK), otherwise
            else:
                chunks, encoding = webencodings.iter_decode(self._bytes(), otherwise, _MARK)
            yield from ((chunk, encoding.name) for chunk in chunks)
        except UnicodeError as error:  # as when UTF-16 is named, and there is no mark
            raise Unreadable(self.path, f"{error}: see --encoding") from error

    def _bytes(self) -> Iterator[bytes]:
        suffix, expanded = self.path.suffix.lower(), 0
        try:
            with CountedFile(self.path, self.on_bytes) as raw:
                data: Any = io.BufferedReader(raw)
                if suffix in COMPRESSIONS:
                    from xopen import xopen

                    data = xopen(data, "rb", format=suffix[1:4], threads=0)
                with data:
                    while chunk := data.read(_CHUNK):
                        expanded += len(chunk)
                        check_expansion(self.path, stored=raw.count, expanded=expanded)
                        yield chunk
        except Unreadable:
            raise
        except Exception as error:  # each decompressor has errors of its own
            raise Unreadable(self.path, getattr(error, "strerror", None) or str(error)) from error


class CountedFile(io.FileIO):
    def __init__(self, path: Path, on_bytes: OnBytes | None) -> None:
        super().__init__(path)
        self.count, self._on_bytes = 0, on_bytes

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        self._add(len(data))
        return data

    def readinto(self, buffer: Any) -> int:
        return self._add(super().readinto(buffer) or 0)

    def _add(self, count: int) -> int:
        self.count += count
        if self._on_bytes:
            self._on_bytes(count)
        return count


def check_encoding(encoding: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise Rejected(Reason.BAD_ARGUMENT, f"{encoding!r} is not a text encoding") from None


def check_not_lfs_pointer(path: Path) -> None:
    try:
        with path.open("rb") as file:
            start = file.read(len(_LFS_POINTER))
    except OSError as error:
        raise Unreadable(path, error.strerror or str(error)) from error
    if start == _LFS_POINTER:
        raise Unreadable(path, "it is a Git LFS pointer: `git lfs pull` fetches the real file")
