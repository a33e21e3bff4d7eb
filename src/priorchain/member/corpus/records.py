"""The kinds of record that every file is read as. Each record is one document.

A record's `formerly` is what release 0.2 read in the same row, where that differs. Holdouts and
privacy budgets that were stored then know the row only by that.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

# As chat templates take it: a role, a content, and perhaps tool calls or reasoning.
Message = dict[str, Any]


@dataclass(frozen=True)
class Text:
    chunks: Iterable[str]  # since a file may not fit in memory
    source: str = field(default="", compare=False)  # the file and the place in it, for errors
    unit: str = field(default="", compare=False)  # whose it is, if privacy is by a field
    path: str = field(default="", compare=False)  # if it is a whole file
    formerly: "tuple[Record, ...]" = field(default=(), compare=False, repr=False)

    def pieces(self, size: int) -> Iterator["Text"]:
        """The same text in memory, at most `size` characters at a time, cut between words."""
        rest = ""
        for chunk in self.chunks:
            rest, start = rest + chunk, 0
            while len(rest) - start > size:
                end = _break(rest, start + (size + 1) // 2, start + size)
                yield replace(self, chunks=(rest[start:end],))
                start = end
            rest = rest[start:]
        if rest:
            yield replace(self, chunks=(rest,))


@dataclass(frozen=True)
class Pair:
    prompt: str
    completion: str
    source: str = field(default="", compare=False)
    unit: str = field(default="", compare=False)
    formerly: "tuple[Record, ...]" = field(default=(), compare=False, repr=False)


@dataclass(frozen=True)
class Labelled(Pair):
    """A classifier's record.

    The prompt is its text, and the completion has a label on each line.
    """

    @property
    def labels(self) -> list[str]:
        return [label for label in self.completion.split("\n") if label.strip()]


@dataclass(frozen=True)
class Chat:
    messages: tuple[Message, ...]
    answers: tuple[int, ...] = ()  # the indices of the messages to learn
    tools: tuple[dict[str, Any], ...] = ()
    source: str = field(default="", compare=False)
    unit: str = field(default="", compare=False)
    formerly: "tuple[Record, ...]" = field(default=(), compare=False, repr=False)

    def plain(self, end_of_answer: str = "") -> str:
        """How it is written for a model that has no chat template."""
        return "".join(part for part, _ in self.spans(end_of_answer))

    def spans(self, end_of_answer: str = "") -> list[tuple[str, bool]]:
        """The plain form in parts, each with whether it is an answer."""
        spans = [(f"tools: {_json(self.tools)}", False)] if self.tools else []
        answers = set(self.answers)
        for at, message in enumerate(self.messages):
            calls = (_json(call["function"]) for call in message.get("tool_calls", ()))
            parts = filter(None, [message.get("reasoning_content"), message["content"], *calls])
            end = end_of_answer if message["role"] == "assistant" else ""
            spans.append(("\n" * bool(spans) + f"{message['role']}: ", False))
            spans.append(("\n".join(parts) + end, at in answers))
        return spans


Record = Text | Pair | Chat


def plain_text(record: Record) -> Iterable[str]:
    """All of a record, in chunks, with no model's template."""
    match record:
        case Text():
            return record.chunks
        case Pair():
            return record.prompt, record.completion
        case Chat():
            return (record.plain(),)


def _break(text: str, earliest: int, latest: int) -> int:
    """After a line's end, or else before a space, which tokenizers join to the next word."""
    after_line = text.rfind("\n", earliest, latest) + 1
    return after_line or max(text.rfind(" ", earliest, latest + 1), 0) or latest


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
