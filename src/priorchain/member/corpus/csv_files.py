"""CSV and TSV, as spreadsheets and scripts write them."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from priorchain.member.corpus.layouts import Layout
from priorchain.member.corpus.limits import MAX_RECORD, Unreadable, too_long
from priorchain.member.corpus.text_files import TextFile

_EXCEL_SEPARATOR = re.compile(r'"?sep=([^\n"])"?\n')


def rows(file: TextFile, layout: Layout, *, is_tsv: bool) -> Iterator[tuple[str, Any]]:
    """Each row with its place, as the cells that the layout wants."""
    is_quoted = not is_tsv or _is_quoted(replace(file, on_bytes=None))
    table = _table(file, "\t" if is_tsv else ",", is_quoted)
    for line, header, _ in table:
        try:
            columns = layout.columns(header)
        except ValueError as error:
            raise file.unreadable(line, str(error)) from error
        for line, row, _ in table:
            if len(row) != len(header):  # most likely an unquoted comma, which cuts the text
                raise file.unreadable(line, f"has {len(row)} cells, and the header {len(header)}")
            yield f"line {line}", {key: row[at] for key, at in columns.items()}


def _is_quoted(file: TextFile) -> bool:
    """Spreadsheets quote a cell of TSV as they do in CSV. To other programs a quote is just text.

    The first reading holds unless it fails, or joins lines that are each a whole row.
    """
    width = 0
    try:
        for _, row, lines in _table(file, "\t", is_quoted=True):
            width = width or len(row)
            widths = [line.count("\t") + 1 for line in lines if line.strip()]
            if len(row) != width or (len(widths) > 1 and set(widths) == {width} != {1}):
                return False
    except Unreadable:
        return False
    return True


def _table(
    file: TextFile, usual: str, is_quoted: bool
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
        raise file.unreadable(number, f"is not CSV ({error})") from error


def _dialect(header: str, usual: str) -> dict[str, Any]:
    """From the header alone, since the rows are full of prose."""
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ","]  # a column's name is likeliest to have a comma
    try:
        found = sniffer.sniff(header[:1024], delimiters=",;\t")
    except csv.Error:  # there is one column
        return {"delimiter": usual}
    return {"delimiter": found.delimiter, "skipinitialspace": found.skipinitialspace}
