"""A model's predictions of the learned tokens of examples, and of no others."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint

from priorchain.member.batches import packing
from priorchain.member.batches.examples import Example
from priorchain.member.batches.packing import Pack
from priorchain.member.models.language_model import LanguageModel, OnTokens

_LONGEST_PACKED = 4_096
MOST_LOGITS = 2**26  # at a time: 256 MiB in float32
# Layers that carry a state along the sequence, whatever the mask says.
_RECURRENT = re.compile("mamba|conv|linear_attention|recurrent|hybrid|ssm", re.IGNORECASE)

Part = Callable[[], Tensor]  # it computes the logits of some of a pack's learned tokens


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

    def takes_any_mask(self, tokens: int) -> bool:
        return tokens <= self._longest_packed

    def logits(self, pack: Pack) -> list[Part]:
        """In parts of at most `MOST_LOGITS`. The output layer skips tokens that are not learned."""
        rows = torch.tensor(pack.predictors).split(self._rows_at_once)
        if len(rows) > 1:
            hidden, first = self._run(pack, rows[0][:1])
            if output := self._output_layer(hidden[rows[0][:1]], first):
                return [partial(lambda some: output(hidden[some]), some) for some in rows]
        _, whole = self._run(pack, torch.cat(rows))
        return [partial(torch.as_tensor, part) for part in whole.split(self._rows_at_once)]

    def losses(
        self, pack: Pack, towards: list[Part] | None = None, *, holds_every_logit: bool = False
    ) -> Tensor:
        """Of each learned token. The predictions of `towards` may stand in for those tokens."""
        parts, targets = self.logits(pack), self._targets(pack)

        def of_part(at: int) -> Tensor:
            logits = parts[at]()
            if towards is None:
                return cross_entropy(logits, targets[at].to(logits.device), reduction="none")
            wanted = towards[at]()
            found = cross_entropy(logits, wanted.softmax(dim=1), reduction="none")
            return found + (logits - wanted).var(dim=1) / 2 if holds_every_logit else found

        if len(parts) == 1:
            return of_part(0)
        return torch.cat([checkpoint(of_part, at, use_reentrant=False) for at in range(len(parts))])

    @torch.no_grad()
    def predict(self, packs: Iterable[Pack], on_tokens: OnTokens | None = None) -> Predictions:
        losses, hits = [], []
        for pack in packs:
            for part, targets in zip(self.logits(pack), self._targets(pack), strict=True):
                logits = part()
                losses.append(cross_entropy(logits, targets.to(logits.device), reduction="none"))
                hits.append(logits.argmax(dim=1).cpu() == targets)
            if on_tokens:
                on_tokens(sum(len(example.tokens) for example in pack.examples))
        return Predictions(torch.cat(losses).cpu().double(), torch.cat(hits))

    def are_alike(self, logits: Tensor, others: Tensor) -> bool:
        """Within the rounding of the model's precision."""
        tolerance = max(1e-4, 4 * torch.finfo(self.model.network.dtype).eps)
        return bool((logits - others).norm() <= tolerance * others.norm())

    @property
    def _rows_at_once(self) -> int:
        return max(MOST_LOGITS // int(self.model.head.out_features), 1)

    def _targets(self, pack: Pack) -> tuple[Tensor, ...]:
        return tuple(torch.tensor(pack.targets).split(self._rows_at_once))

    def _run(self, pack: Pack, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Every token's last hidden state, and the logits of those rows."""
        model, thread, seen = self.model, threading.get_ident(), list[Tensor]()

        def keep_rows(_: Any, inputs: tuple[Tensor, ...]) -> tuple[Tensor] | None:
            if threading.get_ident() != thread:
                return None
            seen.append(inputs[0][0])
            return (inputs[0][:, rows],)

        with model.head.register_forward_pre_hook(keep_rows, prepend=True):
            inputs = pack.inputs(model.device, model.network.dtype)
            logits = model.network(**inputs, use_cache=False).logits[0].float()
        return seen[0], logits

    @torch.no_grad()
    def _output_layer(self, hidden: Tensor, logits: Tensor) -> Callable[[Tensor], Tensor] | None:
        """With any scale and cap that follow it. None if that does not give these logits."""
        config, head = self.model.network.config.get_text_config(), self.model.head
        scale = getattr(config, "logit_scale", 0) or 1 / (getattr(config, "logits_scaling", 0) or 1)
        cap = getattr(config, "final_logit_softcapping", None)

        def output(states: Tensor) -> Tensor:
            found = torch.as_tensor(head(states[None])[0])
            found = found if scale == 1 else found * scale
            return (cap * (found / cap).tanh() if cap else found).float()

        rounding = 4 * torch.finfo(self.model.network.dtype).eps * logits.abs().max()
        return output if (output(hidden) - logits).abs().max() <= rounding else None

    @cached_property
    def _longest_packed(self) -> int:
        """A pack's mask replaces a sliding window. Recurrent layers and ALiBi take no such mask."""
        config = self.model.network.config.get_text_config()
        kinds = [getattr(config, name, "") for name in ("layer_types", "layers_block_type")]
        # GPT-Neo applies its window by the place in the pack, and not by the position.
        if _RECURRENT.search(str(kinds)) or hasattr(config, "window_size") or not self._can_pack():
            return 0
        return min(_LONGEST_PACKED, getattr(config, "sliding_window", None) or _LONGEST_PACKED)

    @torch.no_grad()
    def _can_pack(self) -> bool:
        """An example must give about what it does alone, and exactly the same beside any other."""
        first, other, last = (
            Example((1, *row), (False,) + (True,) * len(row), False)
            for row in (range(2, 8), range(12, 18), range(8, 12))
        )

        def logits(examples: list[Example], longest: int) -> Tensor:
            packs = packing.packs(examples, longest)
            return torch.cat([part() for pack in packs for part in self.logits(pack)])

        apart = logits([first, last], 0)
        try:
            together, changed = (logits([one, last], _LONGEST_PACKED) for one in (first, other))
        except (RuntimeError, ValueError, IndexError, TypeError):
            return False
        own = sum(last.learned)
        return self.are_alike(together, apart) and together[-own:].equal(changed[-own:])
