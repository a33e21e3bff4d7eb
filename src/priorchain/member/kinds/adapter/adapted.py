"""A model with a schema's LoRA on it: losses and gradients at any value of the bank."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import linear

from priorchain.member.batches.examples import Example
from priorchain.member.batches.packing import Pack
from priorchain.member.batches.predictor import Part, Predictions, Predictor
from priorchain.member.kinds.adapter.basis import Basis
from priorchain.member.kinds.adapter.hooks import Factors, add_lora
from priorchain.member.kinds.adapter.layers import modules_of
from priorchain.member.kinds.adapter.recomputing import Recomputing
from priorchain.member.kinds.adapter.skipping import Skipping
from priorchain.member.models.language_model import LanguageModel, OnTokens
from priorchain_ledger import Reason, Rejected


class AdaptedModel:
    """`values` is a float tensor of the bank's shape. Threads may share it, each with its own."""

    def __init__(self, model: LanguageModel, basis: Basis) -> None:
        public = (*basis.general, *basis.sample)
        if any(max(one.tokens) >= model.head.out_features for one in public):
            raise Rejected(Reason.BAD_SCHEMA, "the schema's public text is not in the vocabulary")
        self.basis, self._device, self._thread = basis, model.device, threading.local()
        self._predictor = Predictor(model)
        self.pack, self.vocabulary = self._predictor.pack, model.head.out_features
        self._down = {name: a.to(model.device, torch.float32) for name, a in basis.down.items()}
        self._modules = modules_of(model.network, basis.layout)
        self._skipping = Skipping(self._predictor)
        self._hooks = add_lora(
            model.network, basis.layout, lambda: getattr(self._thread, "factors", {})
        )
        self._hooks.enter_context(self._skipping)
        self._recomputing = self._hooks.enter_context(Recomputing(model.network, basis.layout))
        self.is_rounded = model.network.dtype != torch.float32

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._hooks.close()

    def predict(
        self, packs: Iterable[Pack], values: Tensor, on_tokens: OnTokens | None = None
    ) -> Predictions:
        packs = list(packs)  # packing may run the model
        with self._with(self._factors(values)):
            return self._predictor.predict(packs, on_tokens)

    @torch.enable_grad()
    def gradient(
        self,
        packs: Sequence[Pack],
        values: Tensor,
        *,
        towards: Tensor | None = None,
        floor: float = 0.0,
    ) -> tuple[float, Tensor]:
        """The mean loss of the learned tokens, and its gradient.

        With `towards`, the predictions at those values stand in for the tokens that came next.
        A token whose loss is below the `floor` has no gradient.
        """
        count, total = sum(len(pack.targets) for pack in packs), 0.0
        values = values.detach().to(self._device).requires_grad_()
        for pack in packs:
            loss = self.losses(pack, values, self._wanted(pack, towards)).clamp(min=floor).sum()
            loss.backward()
            total += loss.item()
        # Only now: in float16, the gradient of the mean would underflow.
        return total / count, torch.as_tensor(values.grad).cpu() / count

    def each_gradient(
        self, examples: Iterable[Example], values: Tensor, *, towards: Tensor | None = None
    ) -> Iterator[Tensor]:
        """For each example, the gradient of its summed loss, which no other example affects.

        One backward pass serves a whole pack: B's gradient is the layer's features times the
        gradient of its output, summed over the example's own tokens.
        """
        for pack in self.pack(examples, shares_starts=False):
            by_layer = self._gradients_by_layer(pack, values, towards)
            if len(pack.examples) > 1 and not all(one.isfinite().all() for one in by_layer):
                # A mask does not keep one example's overflow from the others.
                for example in pack.examples:
                    yield from self.each_gradient([example], values, towards=towards)
                continue
            for parts in zip(*by_layer, strict=True):
                yield torch.cat(parts).nan_to_num_(0, 0, 0).cpu()

    @torch.enable_grad()
    def _gradients_by_layer(
        self, pack: Pack, values: Tensor, towards: Tensor | None
    ) -> list[Tensor]:
        """Each is [examples, rank × outputs]."""
        found: dict[str, Tensor] = {}
        thread, wanted = threading.get_ident(), self._wanted(pack, towards)
        tokens = [end - start for start, end in pairwise([*pack.starts, len(pack.tokens)])]
        learned = [sum(example.learned) for example in pack.examples]

        def keep(name: str, features: Tensor, slopes: Tensor) -> None:
            lengths = tokens if len(features) == len(pack.tokens) else learned  # see `Skipping`
            own = zip(
                features.split(lengths), slopes.flatten(0, -2).float().split(lengths), strict=True
            )
            found[name] = torch.stack([(z.T @ slope).ravel() for z, slope in own]).to(self._device)

        def record(name: str, _: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
            if threading.get_ident() == thread:
                rows = inputs[0].detach().flatten(0, -2).float()
                output.register_hook(partial(keep, name, linear(rows, self._down[name].to(rows))))

        with ExitStack() as hooks:
            for name, module in self._modules.items():
                hooks.enter_context(module.register_forward_hook(partial(record, name)))
            losses = self.losses(pack, values.detach().to(self._device).requires_grad_(), wanted)
        losses.sum().backward()
        return [found[name] for name in self._modules]

    def losses(
        self,
        pack: Pack,
        values: Tensor,
        wanted: list[Part] | None,
        *,
        holds_every_logit: bool = False,
    ) -> Tensor:
        factors = self._factors(values)

        @contextmanager
        def for_this_pack() -> Iterator[None]:
            with self._with(factors), self._skipping.unlearned_tokens(pack):
                yield

        with for_this_pack(), self._recomputing.as_needed(len(pack.tokens), for_this_pack):
            return self._predictor.losses(pack, wanted, holds_every_logit=holds_every_logit)

    @torch.no_grad()
    def logits(self, pack: Pack, values: Tensor) -> list[Part]:
        with self._with(self._factors(values)):
            return self._predictor.logits(pack)

    def _wanted(self, pack: Pack, towards: Tensor | None) -> list[Part] | None:
        return None if towards is None else self.logits(pack, towards)

    def _factors(self, values: Tensor) -> Factors:
        up = self.basis.up(values.to(self._device))
        return {name: (down, up[name]) for name, down in self._down.items()}

    @contextmanager
    def _with(self, factors: Factors) -> Iterator[None]:
        self._thread.factors = factors
        try:
            yield
        finally:
            del self._thread.factors
