"""Schemas, priors, banks and the chain's weighted median, all in integers."""

from priorchain.priors.bank import Bank
from priorchain.priors.median import aggregate_priors
from priorchain.priors.prior import MAX_PRIOR_BYTES, MAX_SCALE, MICRO, Prior
from priorchain.priors.schema import Rules, Schema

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
