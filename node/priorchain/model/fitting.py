"""Fitting a 1-bit prior: the signs of a damped Newton step, where the text gives clear evidence."""

from torch import Tensor

from priorchain.aggregation import quantize
from priorchain.model.reading import Reading
from priorchain.priors import Prior

DAMPING = 3.0  # added to the curvature, so that a token seen once does not take a huge step
DEAD_ZONE = 0.5  # in standard errors of the gradient; about one position in twenty clears it
STEP = 0.06  # the diagonal ignores that hundreds of features move each logit at once


def newton_step(reading: Reading, *, dead_zone: float = 0.0) -> Tensor:
    """A full-precision step[elements, candidates], in nats."""
    gradient, curvature = reading.derivatives()
    curvature += DAMPING
    is_clear = gradient.abs() > dead_zone * curvature.sqrt()
    return STEP * gradient / curvature * is_clear


def fit_prior(reading: Reading) -> Prior:
    """Pass a reading that already includes the bank, to fit what the bank still gets wrong."""
    return quantize(newton_step(reading, dead_zone=DEAD_ZONE))
