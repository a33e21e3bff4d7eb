"""A model's predictions of the learned tokens of examples, and of no others."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from priorchain.member.batches import packing
from priorchain.member.batches.examples import Example
from priorchain.member.batches.packing import Pack
from priorchain.member.models.language_model import LanguageModel, OnTokens

_LONGEST_PACKED = 4_096


@dataclass(frozen=True)
class Predictions:
    """One entry for each learned token, in the examples' order."""

    losses: Tensor  # in nats
    is_likeliest: Tensor

    def loss(self) -> float:
        return float(self.losses.mean())


class Predictor:
    """It sees whatever is attached to the model. Threads may share it."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model

    def pack(self, examples: Iterable[Example], *, shares_starts: bool = True) -> Iterator[Pack]:
        return packing.packs(examples, self._longest_packed, shares_starts)

    def logits(self, pack: Pack) -> Tensor:
        """[learned tokens, vocabulary]. The output layer, a large cost, skips all other tokens."""
        model, thread = self.model, threading.get_ident()
        rows = torch.tensor(pack.predictors, device=model.device)

        def keep_rows(_: Any, inputs: tuple[Tensor, ...]) -> tuple[Tensor] | None:
            return (inputs[0][:, rows],) if threading.get_ident() == thread else None

        with model.head.register_forward_pre_hook(keep_rows, prepend=True):
            inputs = pack.inputs(model.device, model.network.dtype)
            return torch.as_tensor(model.network(**inputs, use_cache=False).logits[0].float())

    def targets(self, pack: Pack) -> Tensor:
        return torch.tensor(pack.targets, device=self.model.device)

    @torch.no_grad()
    def predict(self, packs: Iterable[Pack], on_tokens: OnTokens | None = None) -> Predictions:
        losses, hits = [], []
        for pack in packs:
            logits, targets = self.logits(pack), self.targets(pack)
            losses.append(cross_entropy(logits, targets, reduction="none"))
            hits.append(logits.argmax(dim=1) == targets)
            if on_tokens:
                on_tokens(sum(len(example.tokens) for example in pack.examples))
        return Predictions(torch.cat(losses).cpu().double(), torch.cat(hits).cpu())

    @cached_property
    def _longest_packed(self) -> int:
        """A pack's mask replaces a sliding window. Recurrent layers and ALiBi take no such mask."""
        config = self.model.network.config.get_text_config()
        windows = (getattr(config, name, None) for name in ("sliding_window", "window_size"))
        return min([_LONGEST_PACKED, *filter(None, windows)]) if self._can_pack() else 0

    @torch.no_grad()
    def _can_pack(self) -> bool:
        rows = [(1, *range(2, 8)), (1, *range(8, 12))]
        examples = [Example(row, (False,) + (True,) * (len(row) - 1), False) for row in rows]
        apart = torch.cat([self.logits(pack) for pack in packing.packs(examples, 0)])
        try:
            together = self.logits(next(packing.packs(examples, _LONGEST_PACKED)))
        except (RuntimeError, ValueError, IndexError, TypeError):
            return False
        tolerance = max(1e-4, 4 * torch.finfo(self.model.network.dtype).eps)
        return bool((together - apart).norm() <= tolerance * apart.norm())
