"""CSV and TSV, as spreadsheets and scripts write them."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from enum import StrEnum
from typing import Any

from priorchain.member.corpus.layouts import Layout
from priorchain.member.corpus.limits import MAX_RECORD, Flaw, Passed, PlacedRows, too_long
from priorchain.member.corpus.text_files import TextFile

_EXCEL_SEPARATOR = re.compile(r'"?sep=([^\n"])"?\n')
_REORDERED = "names the columns again, in another order: keep each export in its own file"
_IF_UNQUOTED = "if its quotes are just text, add --quoting none"


class Quoting(StrEnum):
    SPREADSHEET = "spreadsheet"  # a quoted cell may hold separators, line ends and "" for a quote
    NONE = "none"  # a quote is just text


def rows(file: TextFile, layout: Layout, quoting: Quoting | None, *, is_tsv: bool) -> PlacedRows:
    """Each row as the cells that the layout wants.

    Quotes are a spreadsheet's unless the user says otherwise. Guessing from the rows would let one
    of them change how all the others are read.
    """
    is_in_doubt = is_tsv and quoting is None  # many programs write TSV with no quoting at all
    advice = f": {_IF_UNQUOTED}" if is_in_doubt else ""
    table = _Table(file, "\t" if is_tsv else ",", is_quoted=quoting != Quoting.NONE)
    columns: dict[str, int] | None = None
    for row in table:
        place = f"line {table.line}"
        if columns is None:
            columns, width = _columns(file, table.line, layout, row)
            header = _as_names(row)
        elif isinstance(row, Flaw):
            yield place, Flaw(row.cause + advice)
        elif is_in_doubt and _are_whole_rows(table.taken, width):
            table.take_back()
            cause = f"opens a quote that would join whole rows{advice}"
            yield place, Flaw(f"{cause}, and otherwise --quoting spreadsheet")
        elif sorted(names := _as_names(row[: width + 1])) == sorted(
            header
        ):  # two exports were joined
            is_same = names == header
            yield place, Passed("repeated rows of column names") if is_same else Flaw(_REORDERED)
        elif len(row) < width or any(map(str.strip, row[width:])):
            # Most likely an unquoted comma, which cuts the text.
            cause = f"has {len(row)} cells, and the header {width}"
            yield place, Flaw(cause + (advice if '"' in table.taken[0] else ""))
        else:
            yield place, {key: row[at] for key, at in columns.items()}


def _columns(
    file: TextFile, line: int, layout: Layout, header: list[str] | Flaw
) -> tuple[dict[str, int], int]:
    """Where each key is, and how many cells a row has."""
    if isinstance(header, Flaw):
        raise file.unreadable(line, header.cause)
    try:
        return layout.columns(header), len(header)
    except ValueError as error:
        raise file.unreadable(line, str(error)) from error


def _as_names(row: list[str] | Flaw) -> list[str]:
    """A joined file keeps its byte-order mark, which hides the quote after it."""
    cells = row if isinstance(row, list) else []
    return [name for one in cells if (name := one[:200].strip('\ufeff" ').casefold())]


def _are_whole_rows(lines: list[str], width: int) -> bool:
    widths = [line.count("\t") + 1 for line in lines if line.strip()]
    return width > 1 and len(widths) > 1 and set(widths) == {width}


class _Table:
    """The rows that are not blank. After one whose quotes fail, it goes on at the next line."""

    def __init__(self, file: TextFile, usual_delimiter: str, *, is_quoted: bool) -> None:
        self._lines = file.lines()
        numbered = enumerate(self._lines, start=1)
        number, first = next(((n, line) for n, line in numbered if line.strip('\n\t ,;"')), (1, ""))
        stated = _EXCEL_SEPARATOR.fullmatch(first)
        self._dialect: dict[str, Any] = (
            {"delimiter": stated[1]} if stated else _dialect(first, usual_delimiter)
        )
        self._dialect["quoting"] = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
        self._waiting = deque([] if stated else [first])
        self.line = number + 1 if stated else number  # where the latest row starts
        self.taken: list[str] = []  # and its lines

    def __iter__(self) -> Iterator[list[str] | Flaw]:
        csv.field_size_limit(MAX_RECORD)
        while True:
            try:
                for row in csv.reader(self._take(), strict=True, **self._dialect):
                    if any(map(str.strip, row)):
                        yield row
                    self._end_row()
                return
            except (csv.Error, OverflowError) as error:
                self.take_back()
                is_long = isinstance(error, OverflowError)
                yield Flaw(
                    f"starts a row that {too_long()}" if is_long else f"is not CSV ({error})"
                )
                self._end_row()

    def take_back(self) -> None:
        """The latest row's other lines are read again, as rows of their own."""
        self._waiting.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]

    def _end_row(self) -> None:
        self.line, self.taken = self.line + len(self.taken), []

    def _take(self) -> Iterator[str]:
        length = 0
        while line := self._waiting.popleft() if self._waiting else next(self._lines, ""):
            length = len(line) + (length if self.taken else 0)
            self.taken.append(line)
            if length > MAX_RECORD:
                raise OverflowError
            yield line


def _dialect(header: str, usual: str) -> dict[str, Any]:
    """From the header alone, since the rows are full of prose."""
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ","]  # a column's name is likeliest to have a comma
    try:
        found = sniffer.sniff(header[:1024], delimiters=",;\t")
    except csv.Error:  # there is one column
        return {"delimiter": usual}
    return {"delimiter": found.delimiter, "skipinitialspace": found.skipinitialspace}
