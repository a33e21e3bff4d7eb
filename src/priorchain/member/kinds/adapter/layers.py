"""Which of a model's layers an adapter changes, and whether a model has a layout's layers."""

import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from priorchain.priors.layout import MAX_LAYERS, MAX_POSITIONS, MAX_RANK, USUAL_RANK, Layer, Layout
from priorchain_ledger import Reason, Rejected

_MAX_DOWN = 15 * 2**20  # numbers in all the As: with the general text, a basis has 32 MiB
_LEAST_RANK = 4
_BLOCK = re.compile(r"\.(\d+)\.")
# GGUF orders the rows of q and k by architecture. Experts and routers see only some tokens.
_LEFT_OUT = re.compile(r"\.(q_proj|k_proj|gate|router)$|expert")

# PEFT refuses these, since a fused kernel would use their weights and skip the LoRA.
IN_A_MAMBA_MIXER = re.compile(r"\.(mixer|mamba)\.out_proj$")


def choose_layout(network: Any, rank: int = USUAL_RANK, unusable: Collection[str] = ()) -> Layout:
    """The linear layers in the upper half of the blocks, or as many as fit in a prior.

    That halves the backward pass, and learns faster: the lower blocks' sharper curvature makes
    validators choose small steps. To fit, it gives up the layers that widen their input, then
    rank, and then more blocks.
    """
    layers = [layer for layer in _linear_layers(network) if layer.name not in unusable]
    if not layers:
        cause = "it has no linear layers in numbered blocks: try --kind logits"
        raise Rejected(Reason.BAD_ARGUMENT, f"cannot adapt this model: {cause}")
    layers = [layer for layer in layers if 2 * _block(layer) >= _block(layers[-1])]
    if _rank_that_fits(layers) < rank:
        layers = [layer for layer in layers if layer.outputs <= layer.inputs] or layers
    while len(layers) > 1 and _rank_that_fits(layers) < min(rank, _LEAST_RANK):
        del layers[0]
    first = network.get_submodule(layers[0].name)  # a quantised one remembers what it was
    return Layout(
        model_type=network.config.model_type,
        is_conv1d=issubclass(getattr(first, "source_cls", type(first)), Conv1D),
        rank=min(rank, _rank_that_fits(layers)),
        layers=tuple(layers),
    )


def enlarged(layout: Layout, network: Any, unusable: Collection[str]) -> Layout:
    """At the highest rank that fits. If there is room to spare, on two thirds of the blocks."""
    layers = [layer for layer in _linear_layers(network) if layer.name not in unusable]
    layers = [layer for layer in layers if 3 * _block(layer) >= _block(layers[-1])]
    if _rank_that_fits(layers) < MAX_RANK:
        layers = list(layout.layers)
    rank = min(_rank_that_fits(layers), MAX_RANK)
    return layout.model_copy(update={"rank": rank, "layers": tuple(layers)})


@torch.no_grad()
def unusable_layers(network: Any, device: torch.device) -> set[str]:
    """Those that a pass does not call just once, on every token. Some only lend their weights."""
    tokens = torch.arange(5, 12, device=device)[None]
    calls: dict[str, list[int]] = {layer.name: [] for layer in _linear_layers(network)}

    def note(name: str, _: Any, inputs: tuple[torch.Tensor, ...], output: Any) -> None:
        calls[name].append(inputs[0].shape[:-1].numel() if torch.is_tensor(output) else 0)

    with ExitStack() as hooks:
        for name in calls:
            hooks.enter_context(
                network.get_submodule(name).register_forward_hook(partial(note, name))
            )
        network(input_ids=tokens, use_cache=False)
    return {name for name, rows in calls.items() if rows != [tokens.numel()]}


def modules_of(network: Any, layout: Layout) -> dict[str, torch.nn.Module]:
    """By the layout's names, also where PEFT or torch.compile has wrapped the model."""
    network = getattr(network, "_orig_mod", network)
    network = network.get_base_model() if hasattr(network, "get_base_model") else network
    modules = dict(network.named_modules())
    for layer in layout.layers:
        if _widths(modules.get(layer.name)) != (layer.inputs, layer.outputs):
            cause = f"it has no linear layer {layer.name} from {layer.inputs} to {layer.outputs}"
            raise Rejected(Reason.MODEL_MISMATCH, f"the model does not fit the adapter: {cause}")
    return {layer.name: modules[layer.name] for layer in layout.layers}


def _linear_layers(network: Any) -> Iterator[Layer]:
    decoder = set(network.get_decoder().modules())  # a multimodal model has other blocks too
    for name, module in network.named_modules():
        is_wanted = module in decoder and _BLOCK.search(name) and not _LEFT_OUT.search(name)
        if is_wanted and not IN_A_MAMBA_MIXER.search(name) and (widths := _widths(module)):
            yield Layer(name=name, inputs=widths[0], outputs=widths[1])


def _widths(module: Any) -> tuple[int, int] | None:
    if isinstance(module, Conv1D):
        return module.nx, module.nf
    # Quantised layers and PEFT's are no `Linear`, but have these too.
    return (module.in_features, module.out_features) if hasattr(module, "in_features") else None


def _block(layer: Layer) -> int:
    return int(_BLOCK.findall(layer.name)[0])


def _rank_that_fits(layers: list[Layer]) -> int:
    if len(layers) > MAX_LAYERS:
        return 0
    inputs, outputs = (sum(getattr(one, side) for one in layers) for side in ("inputs", "outputs"))
    return min(MAX_POSITIONS // outputs, _MAX_DOWN // inputs)
