"""One value of a row, as each format has had to write it.

A CSV has only text, so it spells out numbers, truth values and lists. A ValueError's message
completes a sentence that begins with the row's place.
"""

import ast
import io
import json
import re
import tokenize
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from priorchain.member.corpus.limits import TOO_DEEP, is_too_deep

# As pandas and spreadsheets write a whole number, once its column has had a gap.
MOST_ZEROS = 6
_WHOLE_NUMBER = re.compile(rf"(-?[0-9]+)\.0{{1,{MOST_ZEROS}}}")
_TRUTHS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_LONGEST_LITERAL = 2**20  # characters: Python's parser takes a hundred times as many bytes
MISSING = object()


@dataclass(frozen=True)
class ClassLabel:
    """A value in such a column of `datasets`, where −1 means that the row has none."""

    number: int
    names: Sequence[str]

    @property
    def name(self) -> str | None:
        if self.number < 0:
            return None
        return self.names[self.number] if self.number < len(self.names) else str(self.number)


def with_classes(row: Any, classes: Mapping[str, Sequence[str]]) -> Any:
    """`classes` has the names of each `ClassLabel` column, which may also hold lists of them."""

    def labelled(value: Any, names: Sequence[str]) -> Any:
        if isinstance(value, list):
            return [labelled(one, names) for one in value]
        return ClassLabel(value, names) if type(value) is int else value

    if not isinstance(row, dict):
        return row
    return row | {key: labelled(row[key], names) for key, names in classes.items() if key in row}


def class_as(part: str, value: Any) -> Any:
    """With each class as its "name" or its "number"."""
    if isinstance(value, list) and any(isinstance(one, ClassLabel) for one in value):
        return [class_as(part, one) for one in value]
    return getattr(value, part) if isinstance(value, ClassLabel) else value


def folded(name: object) -> str:
    return str(name).strip().casefold()


def lookup(row: Mapping[Any, Any], key: str) -> Any:
    """Whatever the case and spaces of its name. A dot leads into an object, as in `source.body`."""
    if key in row:
        return row[key]
    names = {folded(name): name for name in row}
    if folded(key) in names:
        return row[names[folded(key)]]
    outer, _, inner = key.partition(".")
    if not inner or folded(outer) not in names:
        return MISSING
    parent = decoded(row[names[folded(outer)]], f"a {outer!r}")
    found = lookup(parent, inner) if isinstance(parent, dict) else None
    return None if found is MISSING else found  # a column would have a null there


def is_blank(value: Any) -> bool:
    is_nan = value != value  # what pandas writes for an empty cell
    return value in (None, []) or is_nan or (isinstance(value, str) and not value.strip())


def as_label(text: str) -> str:
    """One spelling for a number or a truth value, whichever program wrote it."""
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else _TRUTHS.get(text, text)


def without_nulls(value: Any) -> Any:
    """A column has one type, so each message and tool call gets the others' keys, as nulls."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def listed_in(value: Any) -> Any:
    """The list that a string spells out. Anything else stays as it is."""
    if not (isinstance(value, str) and value.startswith("[") and value.rstrip().endswith("]")):
        return value
    try:
        return decoded(value, "a list")
    except ValueError:
        return value


def decoded(value: Any, what: str) -> Any:
    """Tables keep a list or an object as a string: of JSON, or as Python or NumPy print it."""
    if not isinstance(value, str):
        return value
    try:
        value = json.loads(value) if value.strip() else None
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except ValueError:
        value = _python_literal(value, what)
    if is_too_deep(value):
        raise ValueError(TOO_DEEP)
    return value


def _python_literal(text: str, what: str) -> Any:
    try:
        if len(text) > _LONGEST_LITERAL or not text.lstrip().startswith(("[", "{")):
            raise ValueError
        return json.loads(json.dumps(ast.literal_eval(_with_commas(text.strip()))))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError, tokenize.TokenError):
        advice = "save the table as JSON Lines or Parquet"
        raise ValueError(f"has {what} in a string that is not JSON: {advice}") from None


def _with_commas(text: str) -> str:
    """NumPy prints none between items, and Python would join two such strings into one."""
    words, ends_an_item = [], False
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        is_value = token.type in (tokenize.STRING, tokenize.NUMBER, tokenize.NAME)
        if token.string.strip():
            words.append("," * (ends_an_item and (is_value or token.string in "[{")) + token.string)
            ends_an_item = is_value or token.string in "]}"
    return "".join(words)
