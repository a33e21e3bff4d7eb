"""Ordinary chats, written by the model itself, on which the adapter should change nothing.

If every chat that members train on ends in a ticket's label, the adapter learns to answer anything
with one. These chats show it where its task ends, and take no corpus in the model's languages.
"""

import random
import re
from collections.abc import Sequence
from functools import partial
from os.path import commonprefix

import torch

from priorchain.member.batches.examples import Example, prompt_tokens
from priorchain.member.batches.predictor import Predictor
from priorchain.member.corpus import Chat
from priorchain.member.models.language_model import LanguageModel, OnTokens
from priorchain.member.models.sampling import top_k_sampler

CHATS = 192
# Tokens, at most. The start of an answer is where the adapter decides whether this is its task.
_QUESTION, _ANSWER, _ANSWER_START = 14, 24, 8
TOKENS = CHATS * (_QUESTION + _ANSWER)
_AT_ONCE, _SHORTEST, _FIRST_WORDS = 48, 4, 24
_LONGEST = 128  # tokens of a chat, after the template's opening
_CHOICES = 200  # sampling further down the list soon gives nonsense
_BORROWED, _EDGE = 2, 64  # tokens taken from a question's start; characters read at either end
_SENTENCE = re.compile(r".{10,}?([.?!](?=\s|$)|[。？！])")  # noqa: RUF001


def write(
    model: LanguageModel, questions: Sequence[str], on_tokens: OnTokens | None = None
) -> list[Example]:
    """Given a chat template up to where the user speaks, a chat model writes a user's message.

    The method is Magpie's (Xu et al. 2024, arXiv 2406.08464). Half of the messages begin as one of
    the task's `questions` does, and those that are cut short get a question's punctuation.
    Otherwise the adapter would learn to know its task by a message's form, such as a complaint's
    "I can't", and not by its subject.
    """
    chance, draws = random.Random(0), torch.Generator().manual_seed(0)
    opening = commonprefix([_asking(model, letter) for letter in "a1"])  # noqa: RUF071
    scores = model.network(torch.tensor([opening], device=model.device)).logits[0, -1]
    usual = [[first] for first in scores[: len(model.tokenizer)].topk(_FIRST_WORDS)[1].tolist()]
    questions = [one.strip() for one in questions if one.strip()] or [""]
    borrowed = [model.tokenize(one[:_EDGE])[:_BORROWED] for one in questions]
    chats: list[Example] = []
    shared = opening if Predictor(model).takes_any_mask(len(opening) + _LONGEST) else []
    go_on = partial(_continue, model, shared[:-1], draws, on_tokens)
    for _ in range(CHATS // _AT_ONCE):
        begun = [chance.choice(starts) for starts in (usual, borrowed) * (_AT_ONCE // 2)]
        rests = go_on([[*opening, *one] for one in begun], _QUESTION)
        prompts = [
            _asking(model, _ended(model, one + rest, chance.choice(questions), chance))
            for one, rest in zip(begun, rests, strict=True)
        ]
        said = go_on(prompts, _ANSWER)
        answers = (_past_first_sentence(model, one) for one in said)
        chats += [
            Example((*prompt, *answer), (False,) * len(prompt) + (True,) * len(answer), False)
            for prompt, answer in zip(prompts, answers, strict=True)
        ]
    return chats


def _ended(model: LanguageModel, tokens: list[int], question: str, chance: random.Random) -> str:
    """The first sentence, or else a few words with the punctuation that ends `question`.

    Left alone, the model writes long requests. Users write short ones too.
    """
    cut = tokens[: chance.randint(_SHORTEST, _QUESTION) + 1]
    whole, few = model.tokenizer.batch_decode([tokens, cut], skip_special_tokens=True)
    if sentence := _SENTENCE.match(whole.strip()):
        return sentence[0]
    return str(few.removesuffix(_punctuation(few)) + _punctuation(question)).strip()


def _past_first_sentence(model: LanguageModel, answer: list[int]) -> list[int]:
    """Up to where the model chooses whether to stop, or else only the answer's start.

    If no chat reached that choice, the adapter could unlearn how to end an ordinary answer.
    """
    starts = model.tokenizer.batch_decode([answer[:n] for n in range(1, len(answer) + 1)])
    ends = (n for n, text in enumerate(starts, 1) if _SENTENCE.match(text))
    return answer[: next((n + 1 for n in ends), _ANSWER_START)]


def _punctuation(text: str) -> str:
    return str(re.split(r"\w", text[-_EDGE:])[-1])


def _asking(model: LanguageModel, question: str) -> list[int]:
    return prompt_tokens(model, Chat(({"role": "user", "content": question},)))


def _continue(
    model: LanguageModel,
    start: Sequence[int],
    chance: torch.Generator,
    on_tokens: OnTokens | None,
    prompts: list[list[int]],
    length: int,
) -> list[list[int]]:
    """Each up to the end of its turn. What they share of `start` is read once, and not for each."""
    start = list(commonprefix([list(start), *prompts]))  # noqa: RUF071
    width, cache = max(map(len, prompts)), None
    if start:
        cache = model.network(torch.tensor([start], device=model.device)).past_key_values
        cache.batch_repeat_interleave(len(prompts))
    rows = [[*start, *[-1] * (width - len(one)), *one[len(start) :]] for one in prompts]
    padded = torch.tensor(rows, device=model.device)
    rows = model.network.generate(
        padded.clamp(min=0),
        attention_mask=padded >= 0,
        cache=cache,
        logits_processor=[top_k_sampler(model, _CHOICES, chance, on_tokens)],
        do_sample=False,
        num_beams=1,
        max_new_tokens=length,
        pad_token_id=0,
    )[:, width:].tolist()
    ends = set(model.tokenizer.all_special_ids)
    return [row[: next((at + 1 for at, t in enumerate(row) if t in ends), length)] for row in rows]
