"""Writing a chat as the model sees it in service."""

from typing import Any

import jinja2

from priorchain.corpus import Chat
from priorchain_ledger import Reason, Rejected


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
    except jinja2.TemplateError as error:
        cause = f"{chat.source or 'the chat'} does not fit the model's chat template ({error})"
        raise Rejected(Reason.BAD_FILE, f"cannot read {cause}") from error
    return text
