"""The last block's MLP feeds only the output layer, so it can skip tokens that predict nothing."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from priorchain.member.batches.examples import Example
from priorchain.member.batches.packing import Pack
from priorchain.member.batches.predictor import Predictor
from priorchain.member.models.hooks import Hook

_MLP = re.compile(r"\.\d+\.mlp$")


class Skipping(ExitStack):
    """Closing it leaves the model as it was."""

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self._thread, network = threading.local(), predictor.model.network
        mlps = [module for name, module in network.named_modules() if _MLP.search(name)]
        if mlps:
            last = mlps[-1]
            self.callback(setattr, last, "forward", last.forward)
            last.forward = Hook(partial(self._forward, last.forward))
            if not self._changes_nothing(predictor):
                self.close()

    @contextmanager
    def unlearned_tokens(self, pack: Pack) -> Iterator[None]:
        self._thread.rows = torch.tensor(pack.predictors).unique()
        try:
            yield
        finally:
            self._thread.rows = None

    def _forward(
        self, forward: Callable[..., Any], states: Tensor, *rest: Any, **named: Any
    ) -> Any:
        rows = getattr(self._thread, "rows", None)
        if rows is None:
            return forward(states, *rest, **named)
        outputs = forward(states[:, rows], *rest, **named)
        return outputs.new_zeros(states.shape).index_copy(1, rows.to(outputs.device), outputs)

    @torch.no_grad()
    def _changes_nothing(self, predictor: Predictor) -> bool:
        """Some MLPs take or return more than the states, and some have attention after them."""
        pack = Pack()
        pack.add(Example(tuple(range(1, 9)), (False,) * 6 + (True,) * 2, has_answer=True))
        whole = predictor.logits(pack)[0]()
        try:
            with self.unlearned_tokens(pack):
                skipped = predictor.logits(pack)[0]()
        except (RuntimeError, ValueError, IndexError, AttributeError):
            return False
        return predictor.are_alike(skipped, whole)
