"""Robust aggregation on torch tensors. The chain never imports this package."""

from priorchain.aggregation.quantization import dequantize, quantize

__all__ = ["dequantize", "quantize"]
