"""General text, written by the model itself: what it expects when it knows nothing of the domain.

Keeping the bank quiet on this text keeps it quiet on prose that nobody fitted on, and takes no
corpus in the model's languages.
"""

import torch
from torch import Tensor

from priorchain.member.models.language_model import LanguageModel, OnTokens
from priorchain.member.models.sampling import top_k_sampler

PASSAGES, MAX_LENGTH = 48, 64
_CHOICES = 50  # sampling further down the list soon gives nonsense


def write(
    model: LanguageModel, length: int, on_tokens: OnTokens | None = None
) -> tuple[Tensor, Tensor]:
    """tokens[PASSAGES, length], and the mean hidden state while writing them."""
    tokenizer, chance = model.tokenizer, torch.Generator().manual_seed(0)
    states: list[Tensor] = []
    choose = top_k_sampler(model, _CHOICES, chance, on_tokens)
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
