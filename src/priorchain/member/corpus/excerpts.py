"""A fair sample of a corpus of any size, in one pass and in bounded memory.

Documents are cut into excerpts. Each document gives one in turn, so that no long one crowds out
the rest, and hashes decide which, so that the sample is not all licences and imports. The same
text gives the same sample, whatever files it is in, and a copy counts once.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

# About a passage, up to a line's end if there is one near, and otherwise up to a word's.
_EXCERPT = re.compile(r"(?s).{768}(?:[^\n]{0,256}\n|.{256}\S{0,64})")
_LONGEST = 768 + 256 + 64


@dataclass(frozen=True, order=True)
class Excerpt:
    turn: int
    digest: bytes
    document: int
    text: str


def choose(documents: Iterable[Iterable[str]], count: int) -> list[Excerpt]:
    """At most `count` excerpts, in the order in which to read them."""

    def in_turn(number: int, document: Iterable[str]) -> Iterator[Excerpt]:
        hashed = (Excerpt(0, _digest(text), number, text) for text in _cut(document) if text)
        return (replace(one, turn=turn) for turn, one in enumerate(_first(hashed, count)))

    return _first((one for pair in enumerate(documents) for one in in_turn(*pair)), count)


def _first(excerpts: Iterable[Excerpt], count: int) -> list[Excerpt]:
    kept: dict[bytes, Excerpt] = {}
    for one in excerpts:
        kept[one.digest] = min(one, kept.get(one.digest, one))
        if len(kept) > 2 * count:
            kept = {one.digest: one for one in sorted(kept.values())[:count]}
    return sorted(kept.values())[:count]


def _cut(document: Iterable[str]) -> Iterator[str]:
    """Without trailing space, since how a file ends depends on the editor."""
    rest = ""
    for chunk in document:
        rest, start = rest + chunk, 0
        while len(rest) - start >= _LONGEST and (match := _EXCERPT.match(rest, start)):
            yield match[0].rstrip()
            start = match.end()
        rest = rest[start:]
    if match := _EXCERPT.match(rest):
        yield match[0].rstrip()
        rest = rest[match.end() :]
    yield rest.rstrip()


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
