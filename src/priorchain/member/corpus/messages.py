"""Messages as data sets and APIs write them, in the one form that chat templates take.

A ValueError's message completes a sentence that begins with the record's place.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from priorchain.member.corpus.cells import decoded, folded, without_nulls
from priorchain.member.corpus.limits import MAX_MESSAGES
from priorchain.member.corpus.records import Message
from priorchain.member.corpus.text_files import NOT_TEXT, UNDECODED

_ROLES = {
    "developer": "system",
    "human": "user",
    "prompter": "user",
    **dict.fromkeys(["gpt", "chatgpt", "model", "bot", "ai", "function_call"], "assistant"),
    **dict.fromkeys(["function", "function_response", "observation", "ipython"], "tool"),
}
_HELP_DESK_ROLES = {
    **dict.fromkeys(["agent", "operator", "support", "staff"], "assistant"),
    **dict.fromkeys(["customer", "client", "visitor", "contact", "end-user", "end_user"], "user"),
}
USUAL_ROLES = ("system", "user", "assistant", "tool")
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal", None)
_MEDIA = ("image", "audio", "video", "file", "document", "redacted_thinking")


def turns(listed: Any, dropped: Counter[str]) -> list[tuple[Message, bool]]:
    """Each message, and whether it is an answer to learn."""
    listed = decoded(listed, "messages")
    if not isinstance(listed, list):
        raise ValueError("has messages that are not a list")
    if len(listed) > MAX_MESSAGES:
        raise ValueError(f"has more than the limit of {MAX_MESSAGES:,} messages")
    found = []
    for given in listed:
        for message in _messages(given, dropped):
            is_wanted = _first(given, "weight", "loss_weight", "train") != 0
            has_words = bool(message["content"].strip() or message.get("tool_calls"))
            found.append((message, message["role"] == "assistant" and is_wanted and has_words))
    return found


def tools(listed: Any) -> tuple[dict[str, Any], ...]:
    found = []
    for tool in _as_list(decoded(listed, "tools")):
        function = decoded(tool, "tools")
        if isinstance(function, dict):
            function = function.get("function", function)
        if not isinstance(function, dict) or not isinstance(function.get("name"), str):
            raise ValueError("has a tool without a name")
        names = {"input_schema": "parameters"}
        function = {names.get(key, key): value for key, value in function.items()}
        found.append({"type": "function", "function": _checked(function)})
    return tuple(found)


def clean(text: str) -> str:
    """For strings that did not come through the file's own decoding."""
    if UNDECODED in text:
        raise ValueError("has bytes that are not text: see --encoding")
    if NOT_TEXT.search(text):
        raise ValueError("has a NUL or half a surrogate pair")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def are_messages(value: Any) -> bool:
    """One, or a list of them, as against an answer that is itself an object or a list."""
    if isinstance(value, list):
        return any(map(are_messages, value[:1]))
    has_words = isinstance(value, dict) and not value.keys().isdisjoint(
        {"content", "value", "tool_calls"}
    )
    return has_words and not value.keys().isdisjoint({"role", "from"})


def as_rows(value: Any) -> Any:
    """Older `datasets` keep a list of messages as an object of lists."""
    columns = list(value.values()) if isinstance(value, dict) else []
    if not (
        columns and all(isinstance(one, list) and len(one) == len(columns[0]) for one in columns)
    ):
        return value
    if value.keys().isdisjoint({"role", "from"}):
        return value
    return [
        without_nulls(dict(zip(value, cells, strict=True))) for cells in zip(*columns, strict=True)
    ]


def with_usual_roles(listed: Any, answering: Collection[str]) -> Any:
    """A help desk's names for the two sides, and any that are `answering`."""

    def renamed(message: Any) -> Any:
        key = "role" if isinstance(message, dict) and message.get("role") else "from"
        role = folded(message.get(key)) if isinstance(message, dict) else ""
        usual = "assistant" if role in answering else _HELP_DESK_ROLES.get(role)
        return message | {key: usual} if usual else message

    return list(map(renamed, listed)) if isinstance(listed, list) else renamed(listed)


def _messages(given: Any, dropped: Counter[str]) -> Iterator[Message]:
    """One message, after any results of tools that were among its parts."""
    role = _first(given, "role", "from") if isinstance(given, dict) else None
    if not isinstance(role, str):
        raise ValueError("has a message without a role")
    role, content = role.strip().lower(), _first(given, "content", "value", "refusal")
    calls = _as_list(decoded(_first(given, "tool_calls", "function_call"), "tool calls"))
    if role == "function_call":
        calls, content = _as_list(decoded(content, "tool calls")), None
    if not (calls or given.keys() & {"content", "value", "refusal"} or given.keys() == {"role"}):
        raise ValueError(f"has a message with no 'content' or 'value', only {[*given]!r:.200}")
    thoughts = _as_list(_first(given, "reasoning_content", "reasoning", "thinking"))
    words, has_results = [], False
    for part in _as_list(content):
        match part:
            case {"type": "tool_use"}:
                calls.append(part)
            case {"type": "tool_call", "value": call}:
                calls.append(decoded(call, "a tool call"))
            case {"type": "thinking" | "reasoning"}:
                thoughts.append(_first(part, "thinking", "text", "value"))
            case {"type": "tool_result"}:
                has_results = True
                result = {"role": "tool", "content": _words(part.get("content"), dropped)}
                yield result | _labels(tool_call_id=part.get("tool_use_id"))
            case dict() if _ROLES.get(role, role) == "tool" and "type" not in part:
                words.append(json.dumps(_checked(part), ensure_ascii=False))
            case _:
                words.append(part)
    message: Message = {"role": clean(_ROLES.get(role, role)), "content": _words(words, dropped)}
    message |= _labels(name=given.get("name"), tool_call_id=given.get("tool_call_id"))
    message |= _labels(reasoning_content=_words(thoughts, dropped))
    if calls:
        message["tool_calls"] = list(map(_call, calls))
    if words or calls or not has_results:
        yield message


def _words(content: Any, dropped: Counter[str]) -> str:
    texts = []
    for part in _as_list(content):
        kind = part.get("type") if isinstance(part, dict) else None
        text = _first(part, "text", "value", "content", "refusal") if type(part) is dict else part
        if kind in _TEXT_PARTS and isinstance(text, str):
            texts.append(clean(text))
        elif medium := next((name for name in _MEDIA if name in str(kind)), None):
            dropped[f"{medium.replace('_', ' ')} parts of messages"] += 1
        elif isinstance(part, dict):
            cause = f"has a content part of type {kind!r:.50} that cannot be read as text"
            raise ValueError(f"{cause}: its keys are {[*part]!r:.200}")
        else:
            raise ValueError("has a content that is neither text nor a list of parts")
    return "\n".join(texts)


def _call(given: Any) -> dict[str, Any]:
    function = given.get("function", given) if isinstance(given, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ValueError("has a tool call without a name")
    # Templates take arguments as an object, and would quote a string a second time.
    arguments = decoded(_first(function, "arguments", "input", "parameters"), "arguments")
    function = _checked({"name": function["name"], "arguments": arguments or {}})
    return {"type": "function", "function": function} | _labels(id=given.get("id"))


def _checked(value: dict[str, Any]) -> dict[str, Any]:
    """As plain JSON: Parquet may hold dates and decimals."""
    plain: dict[str, Any] = json.loads(clean(json.dumps(value, ensure_ascii=False, default=str)))
    return plain


def _labels(**values: Any) -> dict[str, str]:
    return {key: clean(value) for key, value in values.items() if value and isinstance(value, str)}


def _first(mapping: dict[str, Any], *keys: str) -> Any:
    return next((mapping[key] for key in keys if mapping.get(key) is not None), None)


def _as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list) else [value]
