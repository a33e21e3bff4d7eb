"""The forms that a row may have, and the record that each gives.

A ValueError's message completes a sentence that begins with the row's place.
"""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from priorchain.member.corpus import messages
from priorchain.member.corpus.cells import decoded, is_blank
from priorchain.member.corpus.records import Chat, Message, Pair, Record, Text

Row = dict[str, Any]
Turns = list[tuple[Message, bool]]  # each with whether it is an answer to learn

_BESIDE_A_CHAT = ("system", "tools", "functions", "label")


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
    ends_in_a_label: bool = False  # whether its last key may well hold a class, or several


def of_a_field(key: str) -> Form:
    return Form((key,), _chat if key in CHAT_KEYS else _text)


def of_an_exchange(questions: Sequence[str], answer: str) -> Form:
    read = _exchange if len(questions) == 1 else _exchange_in_parts
    return Form((*questions, answer), read, extras=(), ends_in_a_label=True)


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

    if is_blank(row[question]):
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
    history = decoded(row.get("history"), "a history") or []
    if not isinstance(history, list) or any(type(h) is not list or len(h) != 2 for h in history):
        raise ValueError("has a 'history' that is not a list of pairs")
    pairs = [*history, [question, cell(row, answer)]]
    listed = [m for asked, said in pairs for m in (_said("user", asked), _said("assistant", said))]
    return _assemble(row, source, dropped, messages.turns(listed, dropped))


def _assemble(row: Row, source: str, dropped: Counter[str], turns: Turns) -> Chat | None:
    if not turns:
        return None
    if not is_blank(row.get("system")):
        system = messages.turns([_said("system", row["system"])], dropped)
        turns = turns if turns[:1] == system else system + turns
    # A first message answers nothing.
    answers = tuple(at for at, (_, is_answer) in enumerate(turns) if is_answer and at)
    listed = next((row[k] for k in ("tools", "functions") if not is_blank(row.get(k))), None)
    tools = messages.tools(listed)
    return Chat(tuple(message for message, _ in turns), answers, tools, source)


def _said(role: str, content: Any) -> Message:
    return {"role": role, "content": content}


def cell(row: Row, key: str) -> str:
    """A label is often a number."""
    value = row.get(key)
    if isinstance(value, str):
        return messages.clean(value)
    if is_blank(value):
        return ""
    if isinstance(value, int | float):
        return json.dumps(value)
    raise ValueError(f"has a {key!r} that is neither text nor a number")


CHAT_KEYS = ("messages", "conversations", "conversation")
_BESIDE_ALPACA = ("input", "context", "history", *_BESIDE_A_CHAT)
FORMS = [
    (LayoutName.MESSAGES, Form(("messages",), _chat)),
    (LayoutName.SHAREGPT, Form(("conversations", "chosen"), _exchange)),
    (LayoutName.SHAREGPT, Form(("conversations",), _chat)),
    (LayoutName.SHAREGPT, Form(("conversation",), _chat)),
    (LayoutName.PROMPT_COMPLETION, Form(("prompt", "completion"), _pair)),
    (LayoutName.ALPACA, Form(("instruction", "output"), _alpaca, _BESIDE_ALPACA)),
    (LayoutName.ALPACA, Form(("instruction", "response"), _alpaca, _BESIDE_ALPACA)),
    # Last, since a structured row often also has its text written out, prompt and all.
    (LayoutName.TEXT, Form(("text",), _text)),
]
