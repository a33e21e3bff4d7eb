"""Continuing a prompt without a bank and with it."""

from dataclasses import dataclass

from priorchain.member.batches.examples import Example, prompt_tokens
from priorchain.member.batches.packing import packs
from priorchain.member.batches.predictor import Predictor
from priorchain.member.corpus import Chat
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.models.sampling import continuation
from priorchain.member.serving.attachment import Attachment
from priorchain.member.serving.options import GenerationOptions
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


def generate(
    model: LanguageModel,
    bank: PortableBank,
    prompt: str | Chat,
    options: GenerationOptions,
) -> str:
    start = _start(model, prompt, options.max_new_tokens)
    with Attachment(model.network, bank):
        written = _continue(model, start, options)
    return str(model.tokenizer.decode(written, skip_special_tokens=True))


def contrast(
    model: LanguageModel,
    bank: PortableBank,
    prompt: str | Chat,
    options: GenerationOptions,
) -> Contrast:
    """Both texts get the same random numbers, so any difference is the bank's doing."""
    start = _start(model, prompt, options.max_new_tokens)
    plain = _continue(model, start, options)
    with Attachment(model.network, bank):
        moved = _continue(model, start, options)
        new_odds = _odds(model, start, moved)
    places = zip(moved, _odds(model, start, moved), new_odds, strict=True)
    promoted: dict[int, Promotion] = {}
    for token, old, new in sorted(places, key=lambda place: place[1] - place[2]):
        if new > old + 0.01:
            promoted.setdefault(token, Promotion(token, model.tokenizer.decode([token]), old, new))
    without, with_bank = model.tokenizer.batch_decode([plain, moved], skip_special_tokens=True)
    return Contrast(without, with_bank, list(promoted.values()))


def _continue(model: LanguageModel, start: list[int], options: GenerationOptions) -> list[int]:
    return continuation(model, start, options.max_new_tokens, options.temperature, options.seed)


def _odds(model: LanguageModel, start: list[int], written: list[int]) -> list[float]:
    example = Example((*start, *written), (False,) * len(start) + (True,) * len(written), True)
    return (-Predictor(model).predict(packs([example], 0)).losses).exp().tolist()


def _start(model: LanguageModel, prompt: str | Chat, length: int) -> list[int]:
    start = prompt_tokens(model, prompt)
    if not start:
        raise Rejected(Reason.BAD_ARGUMENT, "the prompt is empty")
    room = getattr(model.network.config, "max_position_embeddings", None)
    if room and len(start) + length > room:
        cause = f"{len(start)} tokens of prompt and {length} new ones exceed the model's {room}"
        raise Rejected(Reason.BAD_ARGUMENT, cause)
    return start
