"""Seeded sampling: one continuation, or text that a model writes by the thousand tokens."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from priorchain.member.models.language_model import LanguageModel, OnTokens


def continuation(
    model: LanguageModel, start: Sequence[int], length: int, temperature: float = 0, seed: int = 0
) -> list[int]:
    tokens = torch.tensor([start], device=model.device)
    # Training ends an answer with the tokenizer's end-of-text, which a model's config may not list.
    ends = torch.tensor(model.network.generation_config.eos_token_id or []).ravel().tolist()
    # The caller's own random numbers go on as they would have.
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        output = model.network.generate(
            tokens,
            attention_mask=torch.ones_like(tokens),
            max_new_tokens=length,
            do_sample=temperature > 0,
            temperature=temperature or None,
            eos_token_id=[end for end in (*ends, model.tokenizer.eos_token_id) if end is not None],
        )
    return list(output[0, len(start) :].tolist())


def top_k_sampler(
    model: LanguageModel, choices: int, chance: torch.Generator, on_tokens: OnTokens | None
) -> Callable[[Tensor, Tensor], Tensor]:
    """A logits processor that makes a greedy `generate` sample.

    `generate`'s own sampling walks the whole vocabulary, and would take most of the time.
    """
    vocabulary = len(model.tokenizer)

    def choose(_: Tensor, scores: Tensor) -> Tensor:
        top = scores[:, :vocabulary].topk(min(choices, vocabulary))
        picks = top.values.softmax(dim=1).cpu().multinomial(1, generator=chance)
        if on_tokens:
            on_tokens(len(scores))
        chosen = top.indices.gather(1, picks.to(scores.device))
        return torch.zeros_like(scores).scatter(1, chosen, 1)

    return choose
