"""Schemas, priors, banks and the chain's weighted median, all in integers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from priorchain.priors.schema import Rules, Schema
from priorchain.priors.voting import MICRO

if TYPE_CHECKING:
    from priorchain.priors.bank import Bank
    from priorchain.priors.median import aggregate_priors
    from priorchain.priors.prior import MAX_PRIOR_BYTES, MAX_SCALE, Prior

__all__ = [
    "MAX_PRIOR_BYTES",
    "MAX_SCALE",
    "MICRO",
    "Bank",
    "Prior",
    "Rules",
    "Schema",
    "aggregate_priors",
]

# These need NumPy, which a wallet command should not wait for.
_LAZY = {
    "Bank": "bank",
    "aggregate_priors": "median",
    **dict.fromkeys(["MAX_PRIOR_BYTES", "MAX_SCALE", "Prior"], "prior"),
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
