"""Choosing each layer's A: the features of its input that the shared B can act on."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from priorchain.member.batches.examples import Example
from priorchain.member.batches.packing import Pack
from priorchain.member.batches.predictor import Predictor
from priorchain.member.kinds.adapter.layers import modules_of
from priorchain.member.models.language_model import LanguageModel, OnTokens
from priorchain.priors.layout import Layout

_KEPT = 128  # directions that a layer's sketch remembers
_LARGEST = 1.5  # times the size of the layer's output, for a feature
_AT_ONCE = 512  # tokens that join a sketch
# The cost of a feature's square on ordinary chats, where its change on the task costs 1.
_QUIET = 4.0


def choose_features(
    model: LanguageModel,
    layout: Layout,
    sample: Sequence[Example],
    general: Sequence[Example],
    on_tokens: OnTokens | None,
) -> dict[str, Tensor]:
    """Each layer's A[rank, inputs]. For noise, it sketches the tokens that the loss depends on."""
    sketched = partial(_sketches, model, layout, on_tokens)
    if layout.for_noise:
        sketches = sketched([*sample, *general])
        return {name: _filled(one.strongest(layout.rank), layout) for name, one in sketches.items()}
    sketches, chance = sketched(sample), torch.Generator().manual_seed(0)
    found = {name: sketch.mixed(layout.rank, chance) for name, sketch in sketches.items()}
    if general:
        for name, ordinary in sketched(general).items():
            found[name] = sketches[name].quiet_on(ordinary, found[name])
    return {name: _filled(directions, layout) for name, directions in found.items()}


def _sketches(
    model: LanguageModel, layout: Layout, on_tokens: OnTokens | None, examples: Sequence[Example]
) -> dict[str, "_Sketch"]:
    sketches = {layer.name: _Sketch(layer.inputs) for layer in layout.layers}
    predictor, modules = Predictor(model), modules_of(model.network, layout)
    read = _read_with_slopes if layout.for_noise else _read
    for pack in list(predictor.pack(examples, shares_starts=not layout.for_noise)):
        read(predictor, pack, modules, sketches)
        if on_tokens:
            on_tokens(sum(len(example.tokens) for example in pack.examples))
    return sketches


class _Sketch:
    """The main directions of one layer's inputs, by incremental SVD, in memory that stays small."""

    def __init__(self, width: int) -> None:
        self._rows, self._output_power, self._tokens = torch.zeros(0, width), 0.0, 0

    def add(self, pack: Pack, inputs: Tensor, outputs: Tensor) -> None:
        # The first position is an attention sink, many times larger than any other.
        kept = torch.tensor(pack.positions) > 0
        self._tokens += int(kept.sum())
        self._output_power += float(_rows(outputs)[kept].square().mean(dim=1).sum())
        for some in _rows(inputs)[kept].split(_AT_ONCE):
            rows = torch.cat([self._rows, some])
            _, mixes = torch.linalg.eigh((rows @ rows.T).double())
            self._rows = mixes.flip(1)[:, :_KEPT].T.float() @ rows  # the strongest first

    def mixed(self, rank: int, chance: torch.Generator) -> Tensor:
        """All layers have much the same strongest directions. So only a quarter of the features
        are those, and the rest are random mixes of weaker ones, which differ from layer to layer.
        """
        directions = self._whitened()
        strongest, weaker = directions[: rank // 4], directions[rank // 4 :]
        mixes, _ = torch.linalg.qr(torch.randn(len(weaker), rank - rank // 4, generator=chance))
        return torch.cat([strongest, mixes.T @ weaker])

    def quiet_on(self, other: Self, directions: Tensor) -> Tensor:
        """Directions with much the same features on our tokens, and smaller ones on the other's.

        With covariances T here and G there, each a becomes (T + ε + μG)⁻¹ (T + ε) a. That is solved
        within the sketches' span, and ε stands for the directions that a sketch forgets.
        """
        span, _ = torch.linalg.qr(torch.cat([self._rows, other._rows]).double().T)  # [inputs, n]
        ours, theirs = self._rows.double() @ span, other._rows.double() @ span  # [kept, n]
        powers = ours.square().sum(dim=1)
        forgotten = powers.min().clamp(min=1e-6 * float(powers.max()) + 1e-12)
        held = ours.T @ ours + forgotten * torch.eye(span.shape[1])
        cost = _QUIET * self._tokens / max(other._tokens, 1) * theirs.T @ theirs
        quiet = torch.linalg.solve(held + cost, held @ (directions.double() @ span).T).T
        # Whitened again, by the rotation that changes them least.
        sizes, axes = torch.linalg.eigh(quiet @ ours.T @ ours @ quiet.T)
        whitened = (axes / sizes.sqrt()) @ axes.T @ quiet * math.sqrt(self._output_power)
        return torch.as_tensor(whitened @ span.T).float()

    def strongest(self, rank: int) -> Tensor:
        """Noise swamps weak directions, so it has none, and the weaker features are smaller."""
        directions = self._whitened()[:rank]
        spreads = self._rows[: len(directions)].norm(dim=1, keepdim=True)
        return torch.as_tensor(directions * (spreads / spreads.mean()).sqrt().clamp(max=_LARGEST))

    def _whitened(self) -> Tensor:
        """Directions whose features are uncorrelated, and each as large as the layer's output.

        So one step means the same share of its output to every layer of every model.
        """
        power = self._rows.square().sum(dim=1, keepdim=True)
        occurs = power[:, 0] > (1e-6 * power.max()).clamp(min=1e-12)
        return (self._rows / power)[occurs] * math.sqrt(self._output_power)


def _filled(directions: Tensor, layout: Layout) -> Tensor:
    """A sample with fewer directions than the rank leaves the last features at 0."""
    return pad(directions, (0, 0, 0, layout.rank - len(directions))).half()


def _read(
    predictor: Predictor, pack: Pack, modules: dict[str, Any], sketches: dict[str, _Sketch]
) -> None:
    def record(name: str, _: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        sketches[name].add(pack, inputs[0], output)

    with ExitStack() as hooks:
        for name, module in modules.items():
            hooks.enter_context(module.register_forward_hook(partial(record, name)))
        predictor.predict([pack])


@torch.enable_grad()
def _read_with_slopes(
    predictor: Predictor, pack: Pack, modules: dict[str, Any], sketches: dict[str, _Sketch]
) -> None:
    """A token counts by the slope of the loss at the layer's output, as it does in a gradient."""
    seen: dict[str, tuple[Tensor, Tensor, Tensor]] = {}

    def record(name: str, _: Any, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        nudge = torch.zeros_like(output, requires_grad=True)
        seen[name] = inputs[0].detach(), output.detach(), nudge
        return output + nudge

    with ExitStack() as hooks:
        for name, module in modules.items():
            hooks.enter_context(module.register_forward_hook(partial(record, name)))
        loss = predictor.losses(pack).sum()
    slopes = torch.autograd.grad(loss, [nudge for _, _, nudge in seen.values()])
    for (name, (inputs, output, _)), slope in zip(seen.items(), slopes, strict=True):
        weights = slope.float().norm(dim=-1, keepdim=True).nan_to_num(0, 0, 0)
        sketches[name].add(pack, weights * inputs, weights * output)


def _rows(tensor: Tensor) -> Tensor:
    return tensor.flatten(0, -2).float().cpu()
