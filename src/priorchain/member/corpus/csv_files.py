"""CSV and TSV, as spreadsheets and scripts write them."""

import csv
import re
from collections.abc import Iterator
from enum import StrEnum
from itertools import chain
from typing import Any

from priorchain.member.corpus.layouts import Layout
from priorchain.member.corpus.limits import MAX_RECORD, too_long
from priorchain.member.corpus.text_files import TextFile

_EXCEL_SEPARATOR = re.compile(r'"?sep=([^\n"])"?\n')
_IF_UNQUOTED = "if its quotes are just text, add --quoting none"


class Quoting(StrEnum):
    SPREADSHEET = (
        "spreadsheet"  # a cell in quotes may hold separators, line ends and "" for a quote
    )
    NONE = "none"  # a quote is just text


def rows(
    file: TextFile, layout: Layout, quoting: Quoting | None, *, is_tsv: bool
) -> Iterator[tuple[str, Any]]:
    """Each row with its place, as the cells that the layout wants.

    Quotes are a spreadsheet's unless the user says otherwise. Guessing from the rows would let one
    of them change how all the others are read.
    """
    is_in_doubt = is_tsv and quoting is None  # many programs write TSV with no quoting at all
    advice = f": {_IF_UNQUOTED}" if is_in_doubt else ""
    table = _table(file, "\t" if is_tsv else ",", quoting != Quoting.NONE, advice)
    for line, header, _ in table:
        try:
            columns = layout.columns(header)
        except ValueError as error:
            raise file.unreadable(line, str(error)) from error
        for line, row, lines in table:
            if is_in_doubt and _joins_whole_rows(lines, len(header)):
                advice = f"{_IF_UNQUOTED}, and otherwise --quoting spreadsheet"
                raise file.unreadable(line, f"opens a quote that would join whole rows: {advice}")
            if len(row) != len(header):  # most likely an unquoted comma, which cuts the text
                cause = f"has {len(row)} cells, and the header {len(header)}"
                raise file.unreadable(line, cause + (advice if '"' in lines[0] else ""))
            yield f"line {line}", {key: row[at] for key, at in columns.items()}


def _joins_whole_rows(lines: list[str], width: int) -> bool:
    widths = [line.count("\t") + 1 for line in lines if line.strip()]
    return width > 1 and len(widths) > 1 and set(widths) == {width}


def _table(
    file: TextFile, usual: str, is_quoted: bool, advice: str
) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each row that is not blank: its first line's number, its cells and its lines."""
    lines = enumerate(file.lines(), start=1)
    number, first = next(((n, line) for n, line in lines if line.strip('\n\t ,;"')), (1, ""))
    if stated := _EXCEL_SEPARATOR.fullmatch(first):
        dialect, number, first = {"delimiter": stated[1]}, number + 1, ""
    else:
        dialect = _dialect(first, usual)
    taken: list[str] = []

    def take() -> Iterator[str]:
        length = 0
        for line in chain(filter(None, [first]), (line for _, line in lines)):
            length = len(line) + (length if taken else 0)
            if length > MAX_RECORD:
                raise file.unreadable(number, f"starts a row that {too_long()}")
            taken.append(line)
            yield line

    csv.field_size_limit(MAX_RECORD)
    quoting: Any = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    try:
        for row in csv.reader(take(), strict=True, quoting=quoting, **dialect):  # type: ignore[arg-type]
            if any(map(str.strip, row)):
                yield number, row, taken
            number, taken = number + len(taken), []
    except csv.Error as error:
        raise file.unreadable(number, f"is not CSV ({error}){advice}") from error


def _dialect(header: str, usual: str) -> dict[str, Any]:
    """From the header alone, since the rows are full of prose."""
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ","]  # a column's name is likeliest to have a comma
    try:
        found = sniffer.sniff(header[:1024], delimiters=",;\t")
    except csv.Error:  # there is one column
        return {"delimiter": usual}
    return {"delimiter": found.delimiter, "skipinitialspace": found.skipinitialspace}
