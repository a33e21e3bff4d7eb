"""Robust aggregation of torch tensors, for merging updates from workers that you do not trust.

`aggregate` takes a list of `{name: tensor}` updates, and each rule is also a function of one
stacked tensor. The chain never imports this package.
"""

from priorchain.aggregation.quantization import dequantize, quantize
from priorchain.aggregation.rules import (
    RULES,
    aggregate,
    bulyan,
    geometric_median,
    krum,
    mean,
    median,
    multi_krum,
    trimmed_mean,
    weighted_median,
)
from priorchain.aggregation.tolerance import RobustnessWarning

__all__ = [
    "RULES",
    "RobustnessWarning",
    "aggregate",
    "bulyan",
    "dequantize",
    "geometric_median",
    "krum",
    "mean",
    "median",
    "multi_krum",
    "quantize",
    "trimmed_mean",
    "weighted_median",
]
