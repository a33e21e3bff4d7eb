"""Ordinary chats, written by the model itself, on which the adapter should change nothing.

If every chat that members train on ends in a ticket's label, the adapter learns to answer anything
with one. These chats show it where its task ends, and take no corpus in the model's languages.
"""

from os.path import commonprefix

import torch

from priorchain.corpus import Chat
from priorchain.model.examples import Example, prompt_tokens
from priorchain.model.language_model import LanguageModel, OnTokens
from priorchain.model.sampling import top_k_sampler

CHATS = 192
# Tokens, at most. The start of an answer is where the adapter decides whether this is its task.
_QUESTION, _ANSWER = 14, 8
TOKENS = CHATS * (_QUESTION + _ANSWER)
_AT_ONCE, _SHORTEST, _FIRST_WORDS = 48, 4, 24
_CHOICES = 200  # sampling further down the list soon gives nonsense


def write(model: LanguageModel, on_tokens: OnTokens | None = None) -> list[Example]:
    """Given a chat template up to where the user speaks, a chat model writes a user's message.

    The method is Magpie's (Xu et al. 2024, arXiv 2406.08464).
    """
    chance = torch.Generator().manual_seed(0)
    opening = commonprefix([_asking(model, letter) for letter in "a1"])  # noqa: RUF071
    scores = model.network(torch.tensor([opening], device=model.device)).logits[0, -1]
    firsts = scores[: len(model.tokenizer)].topk(_FIRST_WORDS).indices.cpu()
    chats: list[Example] = []
    for _ in range(CHATS // _AT_ONCE):
        picks = torch.randint(len(firsts), (_AT_ONCE, 1), generator=chance)
        begun = firsts[picks].tolist()
        rests = _continue(model, [[*opening, *one] for one in begun], _QUESTION, chance, on_tokens)
        # Left alone, it writes long requests that all begin alike. Users write short ones too.
        lengths = torch.randint(_SHORTEST, _QUESTION + 1, (_AT_ONCE,), generator=chance).tolist()
        written = [one + rest[:n] for one, rest, n in zip(begun, rests, lengths, strict=True)]
        texts = model.tokenizer.batch_decode(written, skip_special_tokens=True)
        prompts = [_asking(model, text.strip()) for text in texts]
        answers = _continue(model, prompts, _ANSWER, chance, on_tokens)
        chats += [
            Example((*prompt, *answer), (False,) * len(prompt) + (True,) * len(answer), False)
            for prompt, answer in zip(prompts, answers, strict=True)
        ]
    return chats


def _asking(model: LanguageModel, question: str) -> list[int]:
    return prompt_tokens(model, Chat(({"role": "user", "content": question},)))


def _continue(
    model: LanguageModel,
    prompts: list[list[int]],
    length: int,
    chance: torch.Generator,
    on_tokens: OnTokens | None,
) -> list[list[int]]:
    """Each up to the end of its turn."""
    width = max(map(len, prompts))
    padded = torch.tensor([[-1] * (width - len(p)) + p for p in prompts], device=model.device)
    rows = model.network.generate(
        padded.clamp(min=0),
        attention_mask=padded >= 0,
        logits_processor=[top_k_sampler(model, _CHOICES, chance, on_tokens)],
        do_sample=False,
        num_beams=1,
        max_new_tokens=length,
        pad_token_id=0,
    )[:, width:].tolist()
    ends = set(model.tokenizer.all_special_ids)
    return [row[: next((at + 1 for at, t in enumerate(row) if t in ends), length)] for row in rows]
