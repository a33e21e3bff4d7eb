"""The public, fixed half of the LoRA: each layer's A, and general text to leave unchanged.

    <layer>.A         float16 [rank, inputs]
    general.tokens    int32 [examples, tokens], padded with −1
    general.learned   bool, of the same shape
    sample.tokens, sample.learned    likewise: some of the public sample. Release 0.2 left it out.

It holds A's bytes, since a seed would not give every machine the same A.
"""

from dataclasses import dataclass
from typing import Self

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from priorchain.member.batches.examples import Example
from priorchain.priors import Schema
from priorchain.priors.layout import METADATA_KEY, Layout, unusable

MAX_EXAMPLES, MAX_LENGTH = 1_024, 1_024


@dataclass(frozen=True)
class Basis:
    layout: Layout
    down: dict[str, Tensor]  # each layer's A
    general: tuple[Example, ...] = ()
    sample: tuple[Example, ...] = ()  # by which validators know work that added nothing to it

    @classmethod
    def decode(cls, schema: Schema, data: bytes) -> Self:
        layout = Layout.read(schema, data)
        try:
            tensors = safetensors.torch.load(data)
            down = {layer.name: tensors[f"{layer.name}.A"] for layer in layout.layers}
            general = _examples_in(schema, tensors, "general")
            sample = _examples_in(schema, tensors, "sample") if "sample.tokens" in tensors else ()
        except (SafetensorError, KeyError) as error:
            raise unusable(schema, "it does not decode") from error
        for layer in layout.layers:
            a = down[layer.name]
            is_right = (a.dtype, a.shape) == (torch.float16, (layout.rank, layer.inputs))
            if not (is_right and a.isfinite().all()):
                raise unusable(schema, f"the A of {layer.name} is not finite float16 of its shape")
        return cls(layout, down, general, sample)

    def encode(self) -> bytes:
        tensors = {f"{name}.A": a.contiguous() for name, a in self.down.items()}
        tensors |= _as_tables("general", self.general) | _as_tables("sample", self.sample)
        layout = self.layout.model_dump_json(exclude_defaults=True)
        return safetensors.torch.save(tensors, {METADATA_KEY: layout})

    def up(self, values: Tensor) -> dict[str, Tensor]:
        """Each layer's B[rank, outputs], as views of a tensor of the bank's size."""
        layout = self.layout
        parts = values.ravel()[: layout.positions].split(layout.sizes)
        pairs = zip(layout.layers, parts, strict=True)
        return {layer.name: part.view(layout.rank, -1) for layer, part in pairs}


def _as_tables(name: str, examples: tuple[Example, ...]) -> dict[str, Tensor]:
    shape = len(examples), max((len(one.tokens) for one in examples), default=0)
    tokens, learned = torch.full(shape, -1).int(), torch.zeros(shape).bool()
    for row, one in enumerate(examples):
        tokens[row, : len(one.tokens)] = torch.tensor(one.tokens)
        learned[row, : len(one.tokens)] = torch.tensor(one.learned)
    return {f"{name}.tokens": tokens, f"{name}.learned": learned}


def _examples_in(schema: Schema, tensors: dict[str, Tensor], name: str) -> tuple[Example, ...]:
    tokens, learned = tensors[f"{name}.tokens"], tensors[f"{name}.learned"]
    if not _is_text(tokens, learned):
        raise unusable(schema, f"its {name} text is not a small table of tokens")
    return tuple(map(_example, tokens, learned))


def _is_text(tokens: Tensor, learned: Tensor) -> bool:
    return (
        (tokens.dtype, learned.dtype, tokens.ndim) == (torch.int32, torch.bool, 2)
        and tokens.shape == learned.shape
        and tokens.shape[0] <= MAX_EXAMPLES
        and tokens.shape[1] <= MAX_LENGTH
        and all(
            marks.any() and not marks[0] for marks in map(torch.masked_select, learned, tokens >= 0)
        )
    )


def _example(tokens: Tensor, learned: Tensor) -> Example:
    kept = tokens >= 0
    return Example(tuple(tokens[kept].tolist()), tuple(learned[kept].tolist()), has_answer=False)
