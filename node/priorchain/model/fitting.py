"""Fitting a 1-bit prior: the gradient's signs, where the text gives clear evidence for them."""

from torch import Tensor

from priorchain.aggregation import quantize
from priorchain.model.reading import Reading
from priorchain.priors import Prior

DEAD_ZONE = 0.5  # in standard errors; about one position in thirty clears it
STEP = 0.06  # of a Newton step: the diagonal ignores that all features move a logit at once

# Added to the curvature, so that a rare token takes no huge step. It grows with the text, so that
# a long text's prior is no denser than the one that the schema's probe was checked for.
_DAMPING, _DAMPING_TOKENS = 3.0, 2_000


def damped_derivatives(reading: Reading) -> tuple[Tensor, Tensor]:
    gradient, curvature = reading.derivatives()
    return gradient, curvature + _DAMPING * max(1.0, len(reading) / _DAMPING_TOKENS)


def fit_prior(reading: Reading) -> Prior:
    """Pass a reading that already includes the bank, to fit what the bank still gets wrong."""
    gradient, curvature = damped_derivatives(reading)
    is_clear = gradient.abs() > DEAD_ZONE * curvature.sqrt()
    return quantize(STEP * gradient / curvature * is_clear)
