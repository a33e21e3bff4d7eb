"""Cutting plain text where its content says, so that an edit moves only the cuts near it."""

import re
import zlib
from collections.abc import Iterable, Iterator

_LEAST, _MOST = 256, 2_048  # characters in a passage, before its last line
_SPAN = 512
_LINE = re.compile(rf"[^\n]{{0,{_SPAN}}}\n|[^\n]{{{_SPAN}}}\S{{0,{_SPAN}}}|[^\n]+")


def passages(chunks: Iterable[str]) -> Iterator[str]:
    """They add up to the text. Appending to it can only lengthen the last one."""
    passage = ""
    for line in _lines(chunks):
        passage += line
        # A line's chance of ending a passage goes by its length, so passages average about 800.
        is_end = zlib.crc32(line.encode()) % _SPAN < len(line)
        if len(passage) >= (_LEAST if is_end else _MOST):
            yield passage
            passage = ""
    if passage:
        yield passage


def _lines(chunks: Iterable[str]) -> Iterator[str]:
    """A long line comes in parts, cut between words."""
    rest = ""
    for chunk in chunks:
        rest, start = rest + chunk, 0
        while len(rest) - start > 2 * _SPAN and (line := _LINE.match(rest, start)):
            yield line[0]
            start = line.end()
        rest = rest[start:]
    yield from _LINE.findall(rest)
