"""JSON arrays, JSON Lines and notebooks.

The standard decoder reads one value at a time from a window on the file. ijson would stream too,
but it turns half a surrogate pair into "?" without a word, refuses the NaN that Python writes for
an empty cell, and knows no line numbers.
"""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from priorchain.member.corpus.limits import (
    MAX_NOTEBOOK,
    MAX_RECORD,
    TOO_DEEP,
    Flaw,
    PlacedRows,
    Unreadable,
    is_too_deep,
    too_long,
)
from priorchain.member.corpus.text_files import TextFile

_GAP = re.compile(r"[\s,\ufeff]*")  # files that were joined keep their byte-order marks
_LIST_OF_ROWS = re.compile(r'\[\s*(\]|\{\s*+(?!"(role|from|content|value)"))')
_DECODER = json.JSONDecoder()
_MOST_INDENT = 16
# What APIs and data sets call their list of rows.
_WRAPPERS = frozenset(
    [
        "cases",
        "conversations",
        "data",
        "entries",
        "examples",
        "issues",
        "items",
        "records",
        "results",
        "rows",
        "tickets",
        "train",
    ]
)


def rows(
    file: TextFile, limit: int = MAX_RECORD, *, one_a_line: bool = False, inside: str | None = None
) -> PlacedRows:
    """Each value. An array at the top stands for its items, as does one `inside` an object's key.

    With `one_a_line`, a value that spans lines is a flaw, so no broken row can swallow the next.
    """
    window = _Window(file, limit)
    while mark := window.next_mark():
        if mark == "[":
            yield from _items(window, one_a_line)
        elif mark == "{" and inside:
            yield from _listed_inside(window, inside)
        else:
            yield from _next_row(window, one_a_line)


def wrapper_key(file: TextFile, *, unless: Collection[str]) -> str | None:
    """A usual key under which the first object lists rows, if none of `unless` comes before."""
    window = _Window(file, MAX_RECORD)
    with suppress(_Undecodable):
        for key in window.each_key() if window.next_mark() == "{" else ():
            if key in unless:
                return None
            if key in _WRAPPERS and window.lists_rows():
                return key
            window.value(one_a_line=False)
    return None


def _listed_inside(window: "_Window", wanted: str) -> PlacedRows:
    place, is_found = f"line {window.line}", False
    try:
        for key in window.each_key():
            if key == wanted and window.next_mark() == "[":
                is_found = True
                yield from _items(window, one_a_line=False)
            else:
                window.value(one_a_line=False)
    except _Undecodable as error:
        yield f"line {window.line}", Flaw(str(error))
        window.skip_row()
    else:
        if not is_found:
            yield place, Flaw(f"starts an object with no list under {wanted!r}")


def _items(window: "_Window", one_a_line: bool) -> PlacedRows:
    window.advance(window.at + 1)
    while (mark := window.next_mark()) not in ("]", ""):
        yield from _next_row(window, one_a_line)
    if not mark:
        yield f"line {window.line}", Flaw("ends before the array does: the file is cut short")
    window.advance(window.at + len(mark))


def _next_row(window: "_Window", one_a_line: bool) -> PlacedRows:
    place = f"line {window.line}"
    try:
        yield place, window.value(one_a_line)
    except _Undecodable as error:
        yield place, Flaw(str(error))
        window.skip_row()  # only now: a strict reader has stopped, and need not read it all


def notebook(file: TextFile) -> str:
    """The source of its cells, without their outputs."""
    match next(rows(file, MAX_NOTEBOOK), None):
        case None:
            return ""
        case (place, Flaw(cause)):
            raise Unreadable(file.path, f"{place} {cause}")
        case (_, {"cells": list(cells)}):
            try:
                return "\n\n".join(filter(None, ("".join(cell["source"]) for cell in cells)))
            except (KeyError, TypeError):
                raise file.unreadable(1, "starts a notebook with a cell of no source") from None
    advice = "`jupyter nbconvert --to notebook` converts an older one"
    raise file.unreadable(1, f"does not start a notebook of format 4: {advice}")


class _Undecodable(Exception):
    pass


class _Window:
    def __init__(self, file: TextFile, limit: int) -> None:
        self._file, self._chunks, self._limit = file, iter(file), limit
        self._text, self.at, self.line, self._column = "", 0, 1, 0

    def next_mark(self) -> str:
        """The next character that is no space or comma, or "" at the end."""
        while True:
            self.advance(_GAP.match(self._text, self.at).end())  # type: ignore[union-attr]
            if self.at < len(self._text) or not self._widen():
                return self._text[self.at : self.at + 1]

    def each_key(self) -> Iterator[str]:
        """Of the object that starts here. The caller reads each one's value."""
        self.advance(self.at + 1)
        while self.next_mark() != "}":
            key = self.value(one_a_line=False)
            if not isinstance(key, str) or self.next_mark() != ":":
                raise _Undecodable("is not JSON (an object has a key without a value)")
            self.advance(self.at + 1)
            self.next_mark()
            yield key
        self.advance(self.at + 1)

    def lists_rows(self) -> bool:
        """Whether a list of objects starts here, and they are not one chat's messages."""
        if len(self._text) - self.at < 4_096:
            self._widen()
        return bool(_LIST_OF_ROWS.match(self._text, self.at))

    def advance(self, to: int) -> None:
        last_end = self._text.rfind("\n", self.at, to)
        self._column = self._column + to - self.at if last_end < 0 else to - last_end - 1
        self.line += self._text.count("\n", self.at, to)
        self.at = to

    def value(self, one_a_line: bool) -> Any:
        """Or its `Flaw`, and it moves on to the next. It stays at one that is `_Undecodable`."""
        value, end = self._decode()
        if one_a_line and self._text.find("\n", self.at, end) >= 0:
            raise _Undecodable("goes on past its line: with privacy, name such a file .json")
        length = end - self.at
        self.advance(end)
        if length > self._limit:
            return Flaw(too_long(self._limit))
        return Flaw(TOO_DEEP) if is_too_deep(value) else value

    def _decode(self) -> tuple[Any, int]:
        while True:
            try:
                return _DECODER.raw_decode(self._text, self.at)
            except json.JSONDecodeError as error:
                # The window may end inside a string, or inside a word such as -Infinity.
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if is_cut and len(self._text) - self.at > self._limit:
                    raise _Undecodable(too_long(self._limit)) from None
                line = self.line + self._text.count("\n", self.at, error.pos)
                cause = f"is not JSON ({error.msg.removesuffix(' at')} at line {line})"
            except RecursionError:
                raise _Undecodable(TOO_DEEP) from None
            except ValueError:
                raise _Undecodable("has a number that is too long") from None
            if not (is_cut and self._widen()):
                raise _Undecodable(cause)

    def skip_row(self) -> None:
        """To the next line that opens an object, and is indented no further than this row."""
        indent = min(self._column, _MOST_INDENT)
        start = re.compile(rf"\n[ \t\ufeff]{{0,{indent + 1}}}\{{")
        while not (found := start.search(self._text, self.at)):
            self.advance(max(len(self._text) - indent - 2, self.at))
            if not self._widen():
                self.advance(len(self._text))
                return
        self.advance(found.end() - 1)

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
