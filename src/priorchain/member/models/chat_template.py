"""Writing a chat as the model sees it in service, and checking that none of it goes missing."""

from collections import Counter
from dataclasses import replace
from typing import Any

from priorchain.member.corpus import Chat
from priorchain_ledger import Reason, Rejected

_MAY_GO = {
    "reasoning": "reasoning that the chat template leaves out",
    "aside": "text beside a tool call, which the chat template leaves out",
}


def render(tokenizer: Any, chat: Chat, *, generation_prompt: bool = False) -> str:
    if not tokenizer.chat_template:
        lines = [chat.plain(tokenizer.eos_token or ""), "assistant:" * generation_prompt]
        return "\n".join(filter(None, lines))
    try:
        text: str = tokenizer.apply_chat_template(
            list(chat.messages),
            tools=list(chat.tools) or None,
            add_generation_prompt=generation_prompt,
            tokenize=False,
        )
    except Exception as error:  # a template is a program, and can raise anything
        raise _misfit(chat, str(error)) from error
    return text


def check_complete(tokenizer: Any, chat: Chat, dropped: Counter[str]) -> None:
    """A template passes over what it does not know, without a word.

    It may also trim or escape what it does write, so each part is traced by a mark in its place.
    """
    if not tokenizer.chat_template:
        return
    marked, parts = _marked(chat)
    seen = _marks_in(render(tokenizer, marked))
    if len(seen) < len(parts) and len(chat.messages) > 1:
        # Mistral's template writes the system message only in a chat that awaits an answer.
        before = replace(marked, messages=marked.messages[:-1])
        seen |= _marks_in(render(tokenizer, before, generation_prompt=True))
    for part in (part for number, part in enumerate(parts) if str(number) not in seen):
        if part not in _MAY_GO:
            raise _misfit(chat, f"it leaves out {part}")
        dropped[_MAY_GO[part]] += 1


def _marked(chat: Chat) -> tuple[Chat, list[str]]:
    parts: list[str] = []

    def mark(part: str) -> str:
        parts.append(part)
        return f"__part_{len(parts) - 1}__"

    def renamed(tool: dict[str, Any], part: str) -> dict[str, Any]:
        return tool | {"function": tool["function"] | {"name": mark(part)}}

    messages = [dict(message) for message in chat.messages]
    for number, message in enumerate(messages, start=1):
        which, calls = f"message {number}", message.get("tool_calls")
        if message["content"].strip():
            message["content"] = mark("aside" if calls else f"{which}, from {message['role']!r}")
        if message.get("reasoning_content"):
            message["reasoning_content"] = mark("reasoning")
        if calls:
            message["tool_calls"] = [renamed(call, f"a tool call in {which}") for call in calls]
    tools = tuple(renamed(tool, "the tools") for tool in chat.tools)
    return replace(chat, messages=tuple(messages), tools=tools), parts


def _marks_in(text: str) -> set[str]:
    return {after.partition("__")[0] for after in text.split("__part_")[1:]}


def _misfit(chat: Chat, cause: str) -> Rejected:
    where = chat.source or "the chat"
    return Rejected(Reason.BAD_FILE, f"{where} does not fit the model's chat template: {cause}")
