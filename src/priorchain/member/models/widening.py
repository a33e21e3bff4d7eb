"""Half-precision weights on a CPU that has no arithmetic for them, and would be 30 times slower.

Each linear layer multiplies in float32, a few of its rows at a time, and keeps no wider copy.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D

_AT_ONCE = 2**22  # weights


def is_native(dtype: torch.dtype) -> bool:
    names = {
        torch.bfloat16: ("amx_bf16", "avx512_bf16", "bf16"),
        torch.float16: ("amx_fp16", "avx512_fp16", "fp16_arith"),
    }
    return dtype not in names or any(map(torch.cpu.get_capabilities().get, names[dtype]))


def widen(network: Any) -> None:
    for module in network.modules():
        if type(module) in (torch.nn.Linear, Conv1D):
            module.forward = partial(_forward, module)


def _forward(module: Any, inputs: Tensor) -> Tensor:
    weight = module.weight.T if isinstance(module, Conv1D) else module.weight
    outputs: Tensor = _Product.apply(inputs, weight)
    return (outputs if module.bias is None else outputs + module.bias).to(inputs.dtype)


class _Product(torch.autograd.Function):
    """inputs @ weight.T, for a frozen weight. Autograd would save the float32 copy."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        context.weight, wide = weight, inputs.float()
        outputs = wide.new_empty(*wide.shape[:-1], len(weight))
        for rows, part in _widened(weight):
            outputs[..., rows] = wide @ part.T
        return outputs

    @staticmethod
    def backward(context: Any, *slopes: Tensor) -> tuple[Tensor, None]:
        (slope,) = slopes
        total = slope.new_zeros(*slope.shape[:-1], context.weight.shape[1])
        for rows, part in _widened(context.weight):
            total += slope[..., rows] @ part
        return total, None


def _widened(weight: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Into one buffer. With one for each part, the heap fragments by the whole layer's size."""
    count = max(_AT_ONCE // weight.shape[1], 1)
    buffer = torch.empty_like(weight[:count], dtype=torch.float32)
    for start in range(0, len(weight), count):
        part = weight[start : start + count]
        yield slice(start, start + count), buffer[: len(part)].copy_(part)
