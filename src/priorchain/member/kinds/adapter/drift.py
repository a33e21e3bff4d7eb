"""How far an adapter moves the model's predictions on ordinary chats. For each answered token:

    drift = cross-entropy(base, adapted) + ½ Var(adapted logits − base logits)

The first term alone would let it silence an unlikely token, such as the end of a short answer.
"""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from priorchain.member.batches.examples import Example
from priorchain.member.kinds.adapter.adapted import AdaptedModel

CHATS_AT_ONCE = 24  # since it keeps the base model's logits for them


class Drift:
    """It includes the base model's entropy, so only its changes mean anything."""

    def __init__(self, adapted: AdaptedModel, chats: Iterable[Example]) -> None:
        self._adapted, self._packs = adapted, list(adapted.pack(chats))
        self._tokens = sum(len(pack.targets) for pack in self._packs)
        nothing = torch.zeros(adapted.basis.layout.shape)
        self._base = [adapted.logits(pack, nothing) for pack in self._packs]

    @torch.no_grad()
    def at(self, values: Tensor) -> float:
        return sum(map(float, self._sums(values))) / self._tokens

    @torch.enable_grad()
    def gradient(self, values: Tensor) -> tuple[float, Tensor]:
        values, total = values.detach().requires_grad_(), 0.0
        for of_pack in self._sums(values):
            of_pack.backward()
            total += of_pack.item()
        return total / self._tokens, torch.as_tensor(values.grad) / self._tokens

    def _sums(self, values: Tensor) -> Iterator[Tensor]:
        for pack, base in zip(self._packs, self._base, strict=True):
            yield self._adapted.losses(pack, values, base, holds_every_logit=True).sum()
