"""The public list of labels, and which of them a record has. It takes no torch."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self
from unicodedata import normalize

from priorchain.disk.home import expanded
from priorchain.disk.short_files import read_short_text
from priorchain.member.corpus import Corpus, Labelled
from priorchain.member.corpus.text_files import OnBytes
from priorchain.priors.label_layout import MAX_DESCRIPTION, MAX_LABELS, MAX_NAME
from priorchain_ledger import Reason, Rejected

_MAX_FILE_BYTES = 2**23
_MOST_SHOWN = 20  # different labels that are not on the list
_NO_LABEL = "records with no label"


class Labels:
    def __init__(self, described: Mapping[str, str]) -> None:
        self.described = dict(described)
        self.names = tuple(described)
        # A data set may call a class by its number, and the list describe it, or the reverse.
        meanings = Counter(map(_key, described.values()))
        self._numbers = {
            _key(description): number
            for number, description in enumerate(described.values())
            if description and meanings[_key(description)] == 1
        }
        self._numbers |= {_key(name): number for number, name in enumerate(self.names)}

    @classmethod
    def given(cls, labels: Any) -> Self:
        """From a file, a list, or a dict with descriptions."""
        if labels is None:
            cause = "a classifier needs --labels: a file with a label on each line"
            raise Rejected(Reason.BAD_ARGUMENT, f"{cause}. It is public, so write it yourself")
        if isinstance(labels, str | os.PathLike):
            return cls(_checked(_in_file(expanded(labels)), str(labels)))
        if not isinstance(labels, Iterable):
            raise Rejected(Reason.BAD_ARGUMENT, "give the labels as a path, a list or a dict")
        pairs = labels.items() if isinstance(labels, Mapping) else ((one, "") for one in labels)
        placed = (
            (f"item {at}", str(name), str(said or "")) for at, (name, said) in enumerate(pairs)
        )
        return cls(_checked(placed, "the list of labels"))

    def number_of(self, label: str) -> int | None:
        return self._numbers.get(_key(label))

    def numbered(
        self, text: Corpus, on_bytes: OnBytes | None = None, *, is_start: bool = True
    ) -> Iterator[tuple[Labelled, list[int]]]:
        """Each record that has a label of the list. The others are counted in the text's tally.

        Only at the start may it refuse. To stop later would show what the records had become.
        """
        known, unknown, causes = 0, Counter[str](), dict[str, str]()
        for record in text.records(on_bytes):
            assert isinstance(record, Labelled)
            found = {label: self.number_of(label) for label in record.labels}
            for label in (label for label, number in found.items() if number is None):
                if label not in causes and len(causes) < _MOST_SHOWN:
                    causes[label] = self._not_listed(label)
                cause = causes.get(label, "other labels that are not on the list")
                unknown[cause] += 1
                text.tally.dropped[f"records with {cause}"] += 1
            if numbers := [number for number in found.values() if number is not None]:
                known += 1
                yield record, numbers
            elif not found:
                text.tally.dropped[_NO_LABEL] += 1
        if is_start and unknown.total() > known:
            raise _mostly_unknown(known, unknown, causes)
        if is_start and not known:
            raise text.nothing_found("labelled text")

    def _not_listed(self, label: str) -> str:
        keys = {_key(name): name for name in self.names}
        (nearest,) = get_close_matches(_key(label)[:MAX_NAME], keys, n=1, cutoff=0)
        return (
            f"the label {label!r:.100}, which is not on the list (the nearest is {keys[nearest]!r})"
        )


def _key(label: str) -> str:
    return " ".join(normalize("NFKC", label).casefold().split())


def _mostly_unknown(known: int, unknown: Counter[str], causes: dict[str, str]) -> Rejected:
    examples = "; ".join(f"{count} have {cause}" for cause, count in unknown.most_common(3))
    advice = "Correct them, or name the right column with --answer-field"
    if all(label.isdecimal() for label in causes):
        advice = "Numbers are not guessed at: map them to names, or list each with its description"
    cause = f"only {known} of {known + unknown.total()} records have a label of the schema"
    return Rejected(Reason.BAD_FILE, f"{cause}: {examples}. {advice}")


def _in_file(path: Path) -> Iterator[tuple[str, str, str]]:
    lines = read_short_text(path, _MAX_FILE_BYTES).replace("\ufeff", "").split("\n")
    numbered = [(number, line) for number, line in enumerate(lines, start=1) if line.strip()]
    for mark in ",;":
        if len(numbered) > 1 and all(mark in line and "\t" not in line for _, line in numbered):
            cause = f"every line has a {mark!r}: put a tab after each label, before any description"
            raise Rejected(Reason.BAD_FILE, f"cannot use {path}: {cause}")
    for number, line in numbered:
        cells = [_unquoted(cell) for cell in line.strip().split("\t")]
        if line.startswith(("```", "# ")) or any(_is_left_open(cell) for cell in cells):
            cause = "is a comment, a code fence or part of a quoted cell: give one label a line"
            raise Rejected(Reason.BAD_FILE, f"cannot use {path}: line {number} {cause}")
        yield f"line {number}", cells[0], " ".join(cells[1:])


def _is_left_open(cell: str) -> bool:
    return cell.startswith('"') and cell.count('"') % 2 == 1


def _unquoted(cell: str) -> str:
    """A spreadsheet quotes a cell that has a comma or a quote."""
    cell = cell.strip()
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def _checked(placed: Iterable[tuple[str, str, str]], source: str) -> dict[str, str]:
    described, places = dict[str, str](), dict[str, str]()
    for place, name, description in placed:
        name, description = " ".join(name.split()), " ".join(description.split())
        flaw = ""
        if not 0 < len(name) <= MAX_NAME:
            flaw = f"needs a label of 1 to {MAX_NAME} characters: put a tab before its description"
        elif not (name.replace("\u200c", "").replace("\u200d", "")).isprintable():
            flaw = "has a character that cannot be shown"
        elif len(description) > MAX_DESCRIPTION:
            flaw = f"has a description of more than {MAX_DESCRIPTION:,} characters"
        elif _key(name) in places:
            flaw = f"repeats the label {name!r} of {places[_key(name)]}"
        elif len(described) == MAX_LABELS:
            flaw = f"is past the limit of {MAX_LABELS:,} labels"
        if flaw:
            raise Rejected(Reason.BAD_FILE, f"cannot use {source}: {place} {flaw}")
        described[name], places[_key(name)] = description, place
    if len(described) < 2:
        cause = (
            "a classifier needs two labels or more, each on its own line, and it has "
            f"{len(described)}"
        )
        raise Rejected(Reason.BAD_FILE, f"cannot use {source}: {cause}")
    return described
