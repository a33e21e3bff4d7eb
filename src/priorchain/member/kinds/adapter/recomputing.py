"""Gradient checkpointing: a block keeps only its input, and runs again for the backward pass.

transformers has its own, but only in training mode, which would turn dropout on.
"""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

from priorchain.member.models.hooks import Hook
from priorchain.priors.layout import Layout

MOST_KEPT_BYTES = 2**29
_KEPT_FOR_EACH_WIDTH = 2  # numbers that a token keeps, for each input and output of a linear layer

Surroundings = Callable[[], AbstractContextManager[object]]


class Recomputing(ExitStack):
    """Closing it leaves the model as it was."""

    def __init__(self, network: Any, layout: Layout) -> None:
        super().__init__()
        self._thread = threading.local()
        names = {re.sub(r"(\.\d+)\..*", r"\1", layer.name) for layer in layout.layers}
        blocks = [network.get_submodule(name) for name in names]
        widths = sum(sum(_widths(module)) for block in blocks for module in block.modules())
        self._bytes_per_token = _KEPT_FOR_EACH_WIDTH * widths * network.dtype.itemsize
        # Whoever takes 4-bit weights is short of memory, and would rather wait.
        self._thrift = 8 if getattr(network, "is_quantized", False) else 1
        for block in blocks:
            self.callback(setattr, block, "forward", block.forward)
            block.forward = Hook(partial(self._forward, block.forward))

    @contextmanager
    def as_needed(self, tokens: int, surroundings: Surroundings) -> Iterator[None]:
        """The second pass may be on another thread, so it enters `surroundings` itself."""
        is_needed = tokens * self._bytes_per_token * self._thrift > MOST_KEPT_BYTES
        self._thread.surroundings = surroundings if is_needed else None
        try:
            yield
        finally:
            self._thread.surroundings = None

    def _forward(self, forward: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        surroundings = getattr(self._thread, "surroundings", None)
        if surroundings is None or not torch.is_grad_enabled():
            return forward(*arguments, **named)
        return checkpoint(
            partial(forward, **named),
            *arguments,
            use_reentrant=False,
            context_fn=lambda: (nullcontext(), surroundings()),
        )


def _widths(module: Any) -> tuple[int, ...]:
    return tuple(getattr(module, name, 0) for name in ("in_features", "out_features", "nx", "nf"))
