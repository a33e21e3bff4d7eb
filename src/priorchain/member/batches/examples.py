"""Records as tokens to train on, and prompts as tokens to serve. The two always agree."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from os.path import commonprefix

from priorchain.member.corpus import Chat, Message, Pair, Record, Tally, Text
from priorchain.member.corpus.tally import NOTHING_TO_LEARN
from priorchain.member.models import chat_template
from priorchain.member.models.language_model import LanguageModel

_PIECE = 2**16  # characters of plain text to tokenize at a time
_LONGEST_TOKEN = 128  # characters
_LOOK_BACK = 256  # characters before a boundary that may change the tokens after it


@dataclass(frozen=True)
class Example:
    tokens: tuple[int, ...]
    learned: tuple[bool, ...]  # whether each token is a target of the loss; never the first
    has_answer: bool


def examples(
    model: LanguageModel, record: Record, context: int, tally: Tally | None = None
) -> Iterator[Example]:
    """Each has at most `context` tokens and learns at least one. `tally` counts what is lost."""
    tally = tally or Tally()
    found: Iterable[Example]
    match record:
        case Text():
            found, is_cut = _windows(model, record, context), False
        case Pair():
            found, is_cut = _of_pair(model, record, context)
        case Chat():
            chat_template.check_complete(model.tokenizer, record, tally.dropped)
            found, is_cut = _of_chat(model, record, context)
    tally.cut_short += is_cut
    is_empty = True
    for example in found:
        if any(example.learned):
            is_empty = False
            yield example
    if is_empty:
        tally.dropped[NOTHING_TO_LEARN] += 1


def prompt_tokens(model: LanguageModel, prompt: str | Chat) -> list[int]:
    """As in service. A chat holds the turns before the answer, and gets the generation prompt."""
    if isinstance(prompt, str):
        return _with_start(model, model.tokenize(prompt))
    return _chat_tokens(
        model, chat_template.render(model.tokenizer, prompt, generation_prompt=True)
    )


def _windows(model: LanguageModel, text: Text, context: int) -> Iterator[Example]:
    tokens: list[int] = []
    start = model.start
    for number, piece in enumerate(text.pieces(_PIECE)):
        words = "".join(piece.chunks)
        tokens += _after(model, "\n", words) if number else prompt_tokens(model, words)
        at = 0
        while len(tokens) - at > context:
            yield _plain(tokens[at : at + context])
            # The next begins with BOS. Or else it repeats a token, as its first is never learned.
            at += context - (len(start) or 1)
            tokens[at : at + len(start)] = start
        del tokens[:at]
    if tokens:
        yield _plain(tokens)


def _plain(tokens: Sequence[int]) -> Example:
    return Example(tuple(tokens), (False,) + (True,) * (len(tokens) - 1), has_answer=False)


def _of_pair(model: LanguageModel, pair: Pair, context: int) -> tuple[list[Example], bool]:
    prompt, end = prompt_tokens(model, _ends(pair.prompt, context)), model.tokenizer.eos_token_id
    completion = pair.completion
    if end is not None and completion.rstrip().endswith(model.tokenizer.eos_token):
        completion = completion.rstrip()
    answer = _after(model, pair.prompt, _ends(completion, context))
    if end is not None and answer[-1:] != [end]:
        answer.append(end)
    return [_fitted(model, prompt, answer, context)], len(prompt) + len(answer) > context


def _of_chat(model: LanguageModel, chat: Chat, context: int) -> tuple[list[Example], bool]:
    """Answers share an example while it has room, and the template leaves earlier turns alone."""
    found: list[Example] = []
    history: list[Message] = []
    written, is_cut = "", False
    for last, at in pairwise((-1, *chat.answers)):
        history += chat.messages[last + 1 : at + 1]
        prompt, answer = _last_turn(model, replace(chat, messages=tuple(history)))
        learned = _after(model, prompt, _ends(answer, context))
        if written and prompt.startswith(written):
            between = _after(model, written, _ends(prompt[len(written) :], context))
            longer = _extended(found[-1], between, learned)
            if len(longer.tokens) <= context:
                found[-1], written = longer, prompt + answer
                continue
        tokens = _chat_tokens(model, _ends(prompt, context))
        found.append(_fitted(model, tokens, learned, context))
        written = prompt + answer
        if len(tokens) + len(learned) > context:
            # Or each later answer would have the whole chat written out again.
            system = [message for message in history[:1] if message["role"] == "system"]
            question = [message for message in history if message["role"] == "user"][-1:]
            history, written, is_cut = [*system, *question, history[-1]], "", True
    return found, is_cut


def _ends(text: str, context: int) -> str:
    """Without the middle of a text so long that only its start or its end can be kept."""
    enough = _LONGEST_TOKEN * context
    return text if len(text) <= 2 * enough else text[:enough] + text[-enough:]


def _last_turn(model: LanguageModel, chat: Chat) -> tuple[str, str]:
    """The prompt for a chat's last message, and that message up to its end-of-turn token."""
    tokenizer, before = model.tokenizer, replace(chat, messages=chat.messages[:-1])
    prompt = chat_template.render(tokenizer, before, generation_prompt=True)
    whole = chat_template.render(tokenizer, chat)
    start = len(commonprefix([prompt, whole]))  # noqa: RUF071
    if prompt[start:].strip():  # the template now writes the prompt another way
        words = (chat.messages[-1].get(key, "").strip() for key in ("reasoning_content", "content"))
        start = next((at for w in words if w and (at := whole.rfind(w, start)) >= 0), start)
    answer = whole[start:].rstrip()
    if not answer.endswith(model.added_tokens):
        answer += tokenizer.eos_token or ""
    return prompt, answer


def _fitted(model: LanguageModel, prompt: list[int], answer: list[int], context: int) -> Example:
    """The start of the prompt goes first. An answer is cut only if it alone is too long."""
    start = model.start if prompt[: len(model.start)] == model.start else []
    room = context - len(answer)
    if room <= len(start):
        room = max(context // 4, len(start) + 1)
    if len(prompt) > room:
        prompt = start + prompt[len(prompt) - room + len(start) :]
    return _extended(Example((), (), True), prompt, answer[: context - len(prompt)])


def _extended(example: Example, prompt: list[int], answer: list[int]) -> Example:
    learned = (*example.learned, *[False] * len(prompt), *[True] * len(answer))
    return Example((*example.tokens, *prompt, *answer), (False, *learned[1:]), has_answer=True)


def _after(model: LanguageModel, before: str, text: str) -> list[int]:
    """The tokens of `text` as a continuation. Alone, some tokenizers would add a space to it.

    Where one token would span the boundary, `before` keeps its own, as a prompt does in service.
    """
    for lead in (before[-_LOOK_BACK:], "\n"):
        head, joint = model.tokenize(lead), model.tokenize(lead + text)
        if joint[: len(head)] == head:
            return joint[len(head) :]
    return model.tokenize(text)


def _chat_tokens(model: LanguageModel, text: str) -> list[int]:
    """A template writes its own BOS, if it wants one."""
    tokens = model.tokenize(text)
    return tokens if model.tokenizer.chat_template else _with_start(model, tokens)


def _with_start(model: LanguageModel, tokens: list[int]) -> list[int]:
    return tokens if tokens[: len(model.start)] == model.start else model.start + tokens
