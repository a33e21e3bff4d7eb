"""A LoRA on a model's layers, by hooks. The weights, and so the fingerprint, stay as they are."""

import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn.functional import linear
from transformers import Cache

from priorchain.member.kinds.adapter.basis import Basis
from priorchain.member.kinds.adapter.layers import modules_of
from priorchain.member.models.hooks import BankHooks, Hook, device_of
from priorchain.priors.layout import Layout

# By layer: A[rank, inputs] and B[rank, outputs]. A layer that is missing is left alone.
Factors = Mapping[str, tuple[Tensor, Tensor]]


def add_lora(network: Any, layout: Layout, factors: Callable[[], Factors]) -> ExitStack:
    """Each forward pass uses what `factors` returns then. Closing the result removes the hooks."""

    def add(name: str, _: Any, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        if (pair := factors().get(name)) is None:
            return output
        down, up = (factor.to(output.device) for factor in pair)
        return output + (linear(inputs[0].to(down.dtype), down) @ up).to(output.dtype)

    hooks = ExitStack()
    for name, module in modules_of(network, layout).items():
        hooks.enter_context(module.register_forward_hook(Hook(partial(add, name))))
    return hooks


class LoraHooks(BankHooks):
    """A key-value cache depends on the adapter, so a sequence keeps the one that it began with."""

    def __init__(self, network: Any, basis: Basis, values: Tensor, *, will_change: bool) -> None:
        super().__init__()
        modules = modules_of(network, basis.layout)
        self._basis, self._thread = basis, threading.local()
        self._down = {n: a.to(device_of(modules[n]), torch.float32) for n, a in basis.down.items()}
        self._began_with: WeakKeyDictionary[Any, Factors] = WeakKeyDictionary()
        self.use(values)
        factors = self._of_this_pass if will_change else lambda: self._latest
        self.enter_context(add_lora(network, basis.layout, factors))
        if will_change:
            decoder = network.get_decoder()
            self.enter_context(
                decoder.register_forward_pre_hook(Hook(self._pick), with_kwargs=True)
            )
            self.enter_context(decoder.register_forward_hook(Hook(self._note)))

    def use(self, values: Tensor) -> None:
        up = self._basis.up(values)
        self._latest: Factors = {n: (a, up[n].to(a.device)) for n, a in self._down.items()}

    def _of_this_pass(self) -> Factors:
        return getattr(self._thread, "factors", self._latest)

    def _pick(self, _: Any, arguments: Any, named: dict[str, Any]) -> None:
        cache = _cache_among(named.values())
        has_begun = cache is not None and cache in self._began_with and cache.get_seq_length()
        self._thread.factors = self._began_with[cache] if has_begun else self._latest

    def _note(self, _: Any, arguments: Any, output: Any) -> None:
        if (
            cache := _cache_among(output.values() if isinstance(output, Mapping) else output)
        ) is not None:
            self._began_with[cache] = self._thread.factors


def _cache_among(values: Iterable[Any]) -> Cache | None:
    """By its type, since its name differs between versions of transformers."""
    return next((value for value in values if isinstance(value, Cache)), None)
