"""Which keys of a row are read, and as what kind of record. No other key ever is.

A ValueError's message completes a sentence that begins with the row's place.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any
from unicodedata import normalize

from priorchain.member.corpus import messages
from priorchain.member.corpus.records import Chat, Labelled, Message, Pair, Record, Text
from priorchain_ledger import Reason, Rejected

Row = dict[str, Any]
Turns = list[tuple[Message, bool]]  # each with whether it is an answer to learn

_BESIDE_A_CHAT = ("system", "tools", "functions", "label")
# As pandas and spreadsheets write an id, once its column has had a gap.
MOST_ZEROS = 6
_WHOLE_NUMBER = re.compile(rf"(-?[0-9]+)\.0{{1,{MOST_ZEROS}}}")


class LayoutName(StrEnum):
    TEXT = "text"
    MESSAGES = "messages"
    SHAREGPT = "sharegpt"
    PROMPT_COMPLETION = "prompt-completion"
    ALPACA = "alpaca"


@dataclass(frozen=True)
class Form:
    keys: tuple[str, ...]  # a row has all of these
    read: Callable[..., Record | None]  # from the row, its source, what is dropped, and the keys
    extras: tuple[str, ...] = _BESIDE_A_CHAT
    reads_blanks: bool = False  # or else a row is dropped if its last key is blank


@dataclass(frozen=True)
class Layout:
    """The forms that a row may have. The first that it has with something in it is read."""

    forms: tuple[Form, ...]
    unit: str = ""  # the key that says whose a row is, which is not learned
    advice: str = "see --field, or --question-field and --answer-field"  # if a row has no form
    is_labelled: bool = False  # whether it is a classifier's
    needs_labels: bool = False

    @classmethod
    def choose(
        cls,
        name: LayoutName | None,
        field: str | None,
        questions: Sequence[str],
        answer: str | None,
    ) -> "Layout":
        if bool(questions) == (answer is None):
            raise Rejected(Reason.BAD_ARGUMENT, "give both --question-field and --answer-field")
        if answer in questions:
            raise Rejected(Reason.BAD_ARGUMENT, f"{answer!r} cannot be both question and answer")
        if sum(given is not None for given in (name, field, answer)) > 1:
            cause = "give only one of --layout, --field, and --question-field with --answer-field"
            raise Rejected(Reason.BAD_ARGUMENT, cause)
        if field is not None:
            return cls((Form((field,), _chat if field in _CHAT_KEYS else _text),))
        if answer is not None:
            read = _exchange if len(questions) == 1 else _exchange_in_parts
            return cls((Form((*questions, answer), read, extras=()),))
        return cls(tuple(form for kind, form in FORMS if name in (None, kind)))

    @property
    def keys(self) -> list[str]:
        """Every key that it may read."""
        keys = [key for form in self.forms for key in (*form.keys, *form.extras)]
        return [*dict.fromkeys(filter(None, [*keys, self.unit]))]

    def columns(self, header: Sequence[str]) -> dict[str, int]:
        """Where a table has each key that is read, whatever the case and spaces of its name."""
        names = [name.strip().casefold() for name in header]
        forms = [f for f in self.forms if all(key.strip().casefold() in names for key in f.keys)]
        if not forms:
            raise self._missing(header)
        found, keys = {}, [key for form in forms for key in (*form.keys, *form.extras)]
        for key in filter(None, [*keys, self.unit]):
            places = [at for at, name in enumerate(names) if name == key.strip().casefold()]
            if len(places) > 1:
                raise ValueError(f"has {len(places)} columns named {key!r}")
            if places:
                found[key] = places[0]
        return found

    def record(self, row: Any, source: str, dropped: Counter[str]) -> Record | None:
        """None if it is dropped."""
        if not isinstance(row, dict):
            raise ValueError("is not a JSON object")
        forms = [form for form in self.forms if all(key in row for key in form.keys)]
        if not forms:
            raise self._missing(row)
        for form in forms:
            is_filled = form.reads_blanks or not _is_blank(row[form.keys[-1]])
            wanted = {key: row[key] for key in (*form.keys, *form.extras) if key in row}
            if is_filled and (record := form.read(wanted, source, dropped, *form.keys)):
                is_an_answer = not isinstance(record, Text | Labelled) and "label" not in form.keys
                if wanted.get("label") is False and is_an_answer:
                    dropped["answers labelled false, as bad examples"] += 1  # in KTO's data
                    return None
                return replace(record, unit=self._unit_of(row)) if self.unit else record
        dropped["records with no text, question or answer"] += 1
        return None

    def _unit_of(self, row: Row) -> str:
        """Read generously, since one customer under two spellings would get half the privacy."""
        unit = normalize("NFKC", cell(row, self.unit)).strip().casefold()
        if not unit:
            raise ValueError(f"has no {self.unit!r}, which --privacy-unit needs in every record")
        value = row[self.unit]
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        whole = _WHOLE_NUMBER.fullmatch(unit)
        return whole[1] if whole else unit

    def _missing(self, found: Collection[str]) -> ValueError:
        wanted = " with ".join(map(repr, self.forms[0].keys))
        if len(self.forms) >= len(FORMS):
            wanted += " or other known layout"
        return ValueError(f"has no {wanted}, only {[*found]!r:.200}: {self.advice}")


def class_name(names: Sequence[str], number: int | None) -> str | None:
    """Of a `ClassLabel` of `datasets`, in which −1 means that the row has none."""
    if number is None or number < 0:
        return None
    return names[number] if number < len(names) else str(number)


def without_nulls(value: Any) -> Any:
    """A column has one type, so each message and tool call gets the others' keys, as nulls."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def _text(row: Row, source: str, dropped: Counter[str], key: str) -> Record | None:
    if isinstance(row[key], str):
        return Text((messages.clean(row[key]),), source)
    if not isinstance(row[key], list):
        raise ValueError(f"has a {key!r} that is neither text nor a list of messages")
    return _chat(row, source, dropped, key)


def _chat(row: Row, source: str, dropped: Counter[str], key: str) -> Record | None:
    if isinstance(row[key], str) and not row[key].lstrip().startswith("["):
        return _text(row, source, dropped, key)
    return _assemble(row, source, dropped, messages.turns(row[key], dropped))


def _pair(row: Row, source: str, dropped: Counter[str], prompt: str, answer: str) -> Record | None:
    if isinstance(row[prompt], list) or isinstance(row[answer], list):
        return _exchange(row, source, dropped, prompt, answer)
    return Pair(cell(row, prompt), cell(row, answer), source)


def _exchange(
    row: Row, source: str, dropped: Counter[str], question: str, answer: str
) -> Record | None:
    def side(key: str, role: str) -> Turns:
        if isinstance(row[key], list):
            return messages.turns(row[key], dropped)
        one = row[key] if isinstance(row[key], dict) else _said(role, cell(row, key))
        return messages.turns([one], dropped)

    if _is_blank(row[question]):
        return None
    asked = [(message, False) for message, _ in side(question, "user")]
    return _assemble(row, source, dropped, asked + side(answer, "assistant"))


def _exchange_in_parts(row: Row, source: str, dropped: Counter[str], *keys: str) -> Record | None:
    *parts, answer = keys
    return _exchange(row | {parts[0]: joined(row, parts)}, source, dropped, parts[0], answer)


def joined(row: Row, keys: Sequence[str]) -> str:
    """Such as a subject and a body, as paragraphs."""
    return "\n\n".join(filter(None, (cell(row, key).strip() for key in keys)))


def _alpaca(row: Row, source: str, dropped: Counter[str], task: str, answer: str) -> Record | None:
    parts = [cell(row, key) for key in (task, "input", "context")]
    if not (question := "\n\n".join(part for part in parts if part.strip())):
        return None
    history = messages.decoded(row.get("history"), "a history") or []
    if not isinstance(history, list) or any(type(h) is not list or len(h) != 2 for h in history):
        raise ValueError("has a 'history' that is not a list of pairs")
    pairs = [*history, [question, cell(row, answer)]]
    listed = [m for asked, said in pairs for m in (_said("user", asked), _said("assistant", said))]
    return _assemble(row, source, dropped, messages.turns(listed, dropped))


def _assemble(row: Row, source: str, dropped: Counter[str], turns: Turns) -> Chat | None:
    if not turns:
        return None
    if not _is_blank(row.get("system")):
        system = messages.turns([_said("system", row["system"])], dropped)
        turns = turns if turns[:1] == system else system + turns
    # A first message answers nothing.
    answers = tuple(at for at, (_, is_answer) in enumerate(turns) if is_answer and at)
    listed = next((row[k] for k in ("tools", "functions") if not _is_blank(row.get(k))), None)
    tools = messages.tools(listed)
    return Chat(tuple(message for message, _ in turns), answers, tools, source)


def _said(role: str, content: Any) -> Message:
    return {"role": role, "content": content}


def cell(row: Row, key: str) -> str:
    """A label is often a number."""
    value = row.get(key)
    if isinstance(value, str):
        return messages.clean(value)
    if _is_blank(value):
        return ""
    if isinstance(value, int | float):
        return json.dumps(value)
    raise ValueError(f"has a {key!r} that is neither text nor a number")


def _is_blank(value: Any) -> bool:
    is_nan = value != value  # what pandas writes for an empty cell
    return value in (None, []) or is_nan or (isinstance(value, str) and not value.strip())


_CHAT_KEYS = ("messages", "conversations", "conversation")
_BESIDE_ALPACA = ("input", "context", "history", *_BESIDE_A_CHAT)
FORMS = [
    (LayoutName.TEXT, Form(("text",), _text)),
    (LayoutName.MESSAGES, Form(("messages",), _chat)),
    (LayoutName.SHAREGPT, Form(("conversations", "chosen"), _exchange)),
    (LayoutName.SHAREGPT, Form(("conversations",), _chat)),
    (LayoutName.SHAREGPT, Form(("conversation",), _chat)),
    (LayoutName.PROMPT_COMPLETION, Form(("prompt", "completion"), _pair)),
    (LayoutName.ALPACA, Form(("instruction", "output"), _alpaca, _BESIDE_ALPACA)),
    (LayoutName.ALPACA, Form(("instruction", "response"), _alpaca, _BESIDE_ALPACA)),
]
