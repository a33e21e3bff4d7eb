"""Seeded sampling, for text that a model writes by the thousand tokens."""

from collections.abc import Callable

import torch
from torch import Tensor

from priorchain.member.models.language_model import LanguageModel, OnTokens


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
