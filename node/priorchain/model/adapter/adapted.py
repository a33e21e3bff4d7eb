"""A model with a schema's LoRA on it: losses and gradients at any value of the bank."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from priorchain.model.adapter.basis import Basis
from priorchain.model.adapter.hooks import add_lora
from priorchain.model.language_model import LanguageModel, OnTokens
from priorchain.model.packing import Pack
from priorchain.model.predictor import Predictions, Predictor
from priorchain_ledger import Reason, Rejected


class AdaptedModel:
    """`values` is a float tensor of the bank's shape. Threads may share it, each with its own."""

    def __init__(self, model: LanguageModel, basis: Basis) -> None:
        if any(max(one.tokens) >= model.head.out_features for one in basis.general):
            raise Rejected(Reason.BAD_SCHEMA, "the schema's general text is not in the vocabulary")
        self.basis, self._device, self._thread = basis, model.device, threading.local()
        self._predictor = Predictor(model)
        self.pack = self._predictor.pack
        self._down = {name: a.to(model.device, torch.float32) for name, a in basis.down.items()}
        self._hooks = add_lora(
            model.network, basis.layout, lambda: getattr(self._thread, "factors", {})
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._hooks.close()

    def predict(
        self, packs: Iterable[Pack], values: Tensor, on_tokens: OnTokens | None = None
    ) -> Predictions:
        packs = list(packs)  # packing may run the model
        with self._at(values):
            return self._predictor.predict(packs, on_tokens)

    @torch.enable_grad()
    def gradient(
        self, packs: Sequence[Pack], values: Tensor, *, towards_base: bool = False
    ) -> tuple[float, Tensor]:
        """The mean loss of the learned tokens, and its gradient.

        With `towards_base`, the base model's predictions stand in for the tokens that came next.
        """
        count, total = sum(len(pack.targets) for pack in packs), 0.0
        values, predictor = values.detach().to(self._device).requires_grad_(), self._predictor
        for pack in packs:
            wanted = predictor.logits(pack).softmax(1) if towards_base else predictor.targets(pack)
            with self._at(values):
                loss = cross_entropy(predictor.logits(pack), wanted, reduction="sum") / count
            loss.backward()
            total += loss.item()
        return total, torch.as_tensor(values.grad).cpu()

    @contextmanager
    def _at(self, values: Tensor) -> Iterator[None]:
        up = self.basis.up(values.to(self._device))
        self._thread.factors = {name: (down, up[name]) for name, down in self._down.items()}
        try:
            yield
        finally:
            del self._thread.factors
