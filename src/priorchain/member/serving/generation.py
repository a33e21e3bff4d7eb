"""Continuing a prompt without a bank and with it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from priorchain.member.batches.examples import Example, prompt_tokens
from priorchain.member.batches.packing import packs
from priorchain.member.batches.predictor import Predictor
from priorchain.member.corpus import Chat
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.serving.attachment import Attachment
from priorchain.member.serving.portable import PortableBank
from priorchain_ledger import Reason, Rejected


@dataclass(frozen=True)
class Promotion:
    """A token of the second text, with its probability at that place."""

    token: int
    text: str
    without_bank: float
    with_bank: float


@dataclass(frozen=True)
class Contrast:
    without_bank: str
    with_bank: str
    promoted: list[Promotion]  # the largest rise first


def contrast(
    model: LanguageModel,
    bank: PortableBank,
    prompt: str | Chat,
    length: int,
    temperature: float,
    seed: int,
) -> Contrast:
    """Both texts get the same random numbers, so any difference is the bank's doing."""
    start = prompt_tokens(model, prompt)
    _check_fits(model, len(start), length)
    plain = continuation(model, start, length, temperature, seed)
    with Attachment(model.network, bank):
        moved = continuation(model, start, length, temperature, seed)
        new_odds = _odds(model, start, moved)
    places = zip(moved, _odds(model, start, moved), new_odds, strict=True)
    promoted: dict[int, Promotion] = {}
    for token, old, new in sorted(places, key=lambda place: place[1] - place[2]):
        if new > old + 0.01:
            promoted.setdefault(token, Promotion(token, model.tokenizer.decode([token]), old, new))
    without, with_bank = model.tokenizer.batch_decode([plain, moved], skip_special_tokens=True)
    return Contrast(without, with_bank, list(promoted.values()))


def continuation(
    model: LanguageModel, start: Sequence[int], length: int, temperature: float = 0, seed: int = 0
) -> list[int]:
    torch.manual_seed(seed)
    tokens = torch.tensor([start], device=model.device)
    # Training ends an answer with the tokenizer's end-of-text, which a model's config may not list.
    ends = torch.tensor(model.network.generation_config.eos_token_id or []).ravel().tolist()
    output = model.network.generate(
        tokens,
        attention_mask=torch.ones_like(tokens),
        max_new_tokens=length,
        do_sample=temperature > 0,
        temperature=temperature or None,
        eos_token_id=[end for end in (*ends, model.tokenizer.eos_token_id) if end is not None],
    )
    return list(output[0, len(start) :].tolist())


def _odds(model: LanguageModel, start: list[int], written: list[int]) -> list[float]:
    example = Example((*start, *written), (False,) * len(start) + (True,) * len(written), True)
    return (-Predictor(model).predict(packs([example], 0)).losses).exp().tolist()


def _check_fits(model: LanguageModel, prompt: int, length: int) -> None:
    if not prompt:
        raise Rejected(Reason.BAD_ARGUMENT, "the prompt is empty")
    room = getattr(model.network.config, "max_position_embeddings", None)
    if room and prompt + length > room:
        cause = f"{prompt} tokens of prompt and {length} new ones exceed the model's {room}"
        raise Rejected(Reason.BAD_ARGUMENT, cause)
