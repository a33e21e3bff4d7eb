"""General text, written by the model itself: what it expects when it knows nothing of the domain.

Keeping the bank quiet on this text keeps it quiet on prose that nobody fitted on, and takes no
corpus in the model's languages.
"""

import torch
from torch import Tensor

from priorchain.model.language_model import LanguageModel, OnTokens

PASSAGES, MAX_LENGTH = 48, 64
_CHOICES = 50  # sampling further down the list soon gives nonsense


def write(
    model: LanguageModel, length: int, on_tokens: OnTokens | None = None
) -> tuple[Tensor, Tensor]:
    """tokens[PASSAGES, length], and the mean hidden state while writing them."""
    tokenizer, chance = model.tokenizer, torch.Generator().manual_seed(0)
    states: list[Tensor] = []

    def choose(_: Tensor, scores: Tensor) -> Tensor:
        # generate's own sampling walks the whole vocabulary, and would take most of the time.
        top = scores[:, : len(tokenizer)].topk(min(_CHOICES, len(tokenizer)))
        picks = top.values.softmax(dim=1).cpu().multinomial(1, generator=chance)
        if on_tokens:
            on_tokens(PASSAGES)
        return torch.zeros_like(scores).scatter(
            1, top.indices.gather(1, picks.to(scores.device)), 1
        )

    firsts = (tokenizer.bos_token_id, tokenizer.eos_token_id, *model.tokenize("\n"), 0)
    start = torch.full((PASSAGES, 1), next(t for t in firsts if t is not None), device=model.device)
    with model.head.register_forward_pre_hook(lambda _, inputs: states.append(inputs[0][:, -1])):
        tokens = model.network.generate(
            start,
            attention_mask=torch.ones_like(start),
            logits_processor=[choose],
            do_sample=False,
            num_beams=1,
            min_new_tokens=length,
            max_new_tokens=length,
            pad_token_id=0,
        )
    # The first state is the same in every passage, and unlike all others.
    return tokens[:, 1:].cpu(), torch.cat(states[1:]).float().mean(dim=0).cpu()
