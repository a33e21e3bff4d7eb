"""JSON arrays, JSON Lines and notebooks.

The standard decoder reads one value at a time from a window on the file. ijson would stream too,
but it turns half a surrogate pair into "?" without a word, refuses the NaN that Python writes for
an empty cell, and knows no line numbers.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from priorchain.member.corpus.limits import (
    MAX_NOTEBOOK,
    MAX_RECORD,
    TOO_DEEP,
    is_too_deep,
    too_long,
)
from priorchain.member.corpus.text_files import TextFile

_GAP = re.compile(r"[\s,\ufeff]*")  # files that were joined keep their byte-order marks
_DECODER = json.JSONDecoder()


def rows(file: TextFile, limit: int = MAX_RECORD) -> Iterator[tuple[str, Any]]:
    """Each value with its place. An array at the top stands for its items."""
    window, is_in_array = _Window(file, limit), False
    while mark := window.next_mark():
        if mark == ("]" if is_in_array else "["):
            is_in_array = not is_in_array
            window.advance(window.at + 1)
        else:
            yield f"line {window.line}", window.value()
    if is_in_array:
        raise file.unreadable(window.line, "ends before the array does: the file is cut short")


def notebook(file: TextFile) -> str:
    """The source of its cells, without their outputs."""
    match next(rows(file, MAX_NOTEBOOK), None):
        case None:
            return ""
        case (_, {"cells": list(cells)}):
            try:
                return "\n\n".join(filter(None, ("".join(cell["source"]) for cell in cells)))
            except (KeyError, TypeError):
                raise file.unreadable(1, "starts a notebook with a cell of no source") from None
    advice = "`jupyter nbconvert --to notebook` converts an older one"
    raise file.unreadable(1, f"does not start a notebook of format 4: {advice}")


class _Window:
    def __init__(self, file: TextFile, limit: int) -> None:
        self._file, self._chunks, self._limit = file, iter(file), limit
        self._text, self.at, self.line = "", 0, 1

    def next_mark(self) -> str:
        """The next character that is no space or comma, or "" at the end."""
        while True:
            self.advance(_GAP.match(self._text, self.at).end())  # type: ignore[union-attr]
            if self.at < len(self._text) or not self._widen():
                return self._text[self.at : self.at + 1]

    def advance(self, to: int) -> None:
        self.line += self._text.count("\n", self.at, to)
        self.at = to

    def value(self) -> Any:
        value, end = self._decode()
        if end - self.at > self._limit:
            raise self._file.unreadable(self.line, too_long(self._limit))
        if is_too_deep(value):
            raise self._file.unreadable(self.line, TOO_DEEP)
        self.advance(end)
        return value

    def _decode(self) -> tuple[Any, int]:
        while True:
            try:
                return _DECODER.raw_decode(self._text, self.at)
            except json.JSONDecodeError as error:
                # The window may end inside a string, or inside a word such as -Infinity.
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if is_cut and len(self._text) - self.at > self._limit:
                    raise self._file.unreadable(self.line, too_long(self._limit)) from None
                line = self.line + self._text.count("\n", self.at, error.pos)
                if not (is_cut and self._widen()):
                    cause = f"is not JSON ({error.msg.removesuffix(' at')} at line {line})"
                    raise self._file.unreadable(self.line, cause) from error
            except RecursionError:
                raise self._file.unreadable(self.line, TOO_DEEP) from None
            except ValueError:
                raise self._file.unreadable(self.line, "has a number that is too long") from None

    def _widen(self) -> bool:
        """To twice what is left, so that a long value is decoded only a few times."""
        parts, added = [self._text[self.at :]], 0
        for chunk in self._chunks:
            parts.append(chunk)
            added += len(chunk)
            if added > min(len(parts[0]), self._limit - len(parts[0])) and added:
                break
        self._text, self.at = "".join(parts), 0
        return added > 0
