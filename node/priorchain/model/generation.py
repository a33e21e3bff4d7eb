"""Continuing a prompt without a bank and with it."""

from dataclasses import dataclass

import torch

from priorchain.model.attachment import Attachment
from priorchain.model.language_model import LanguageModel, Passage
from priorchain.model.logits.reader import Reader
from priorchain.model.portable import PortableBank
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
    prompt: str,
    length: int,
    temperature: float,
    seed: int,
) -> Contrast:
    """Both texts get the same random numbers, so any difference is the bank's doing."""
    start = model.tokenizer(prompt)["input_ids"]
    _check_fits(model, len(start), length)
    plain = _continue(model, start, length, temperature, seed)
    with Attachment(model.network, bank):
        moved = _continue(model, start, length, temperature, seed)
    before = Reader(model, bank.schema, bank.basis).read([Passage(start + moved, 0)])
    odds = [
        (-r.losses()[-len(moved) :]).exp().tolist() for r in (before, before.shifted(bank.nats))
    ]
    places = sorted(zip(moved, *odds, strict=True), key=lambda place: place[1] - place[2])
    promoted: dict[int, Promotion] = {}
    for token, old, new in places:
        if new > old + 0.01:
            promoted.setdefault(token, Promotion(token, model.tokenizer.decode([token]), old, new))
    without, with_bank = model.tokenizer.batch_decode([plain, moved], skip_special_tokens=True)
    return Contrast(without, with_bank, list(promoted.values()))


def _continue(
    model: LanguageModel, start: list[int], length: int, temperature: float, seed: int
) -> list[int]:
    torch.manual_seed(seed)
    tokens = torch.tensor([start], device=model.device)
    output = model.network.generate(
        tokens,
        attention_mask=torch.ones_like(tokens),
        max_new_tokens=length,
        do_sample=temperature > 0,
        temperature=temperature or None,
    )
    return list(output[0, len(start) :].tolist())


def _check_fits(model: LanguageModel, prompt: int, length: int) -> None:
    if not prompt:
        raise Rejected(Reason.BAD_ARGUMENT, "the prompt is empty")
    room = getattr(model.network.config, "max_position_embeddings", None)
    if room and prompt + length > room:
        cause = f"{prompt} tokens of prompt and {length} new ones exceed the model's {room}"
        raise Rejected(Reason.BAD_ARGUMENT, cause)
