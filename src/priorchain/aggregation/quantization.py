"""Between tensors of nats and 1-bit priors."""

import torch
from torch import Tensor

from priorchain.priors import MAX_SCALE, MICRO, Prior


def quantize(tensor: Tensor, dead_zone: float = 0.0) -> Prior:
    """Keep the sign of each entry of tensor[elements, candidates] that exceeds `dead_zone`.

    An element's scale is the mean size of its kept entries, which has the least squared error,
    and at most 8 nats.
    """
    if tensor.ndim != 2:
        raise ValueError(f"expected a tensor[elements, candidates], got {tuple(tensor.shape)}")
    if not dead_zone >= 0:
        raise ValueError(f"dead_zone must be zero or more, got {dead_zone}")
    if not tensor.isfinite().all():
        raise ValueError("the tensor has a NaN or an infinity")
    values = tensor.detach().cpu().double()
    kept = values.abs() > dead_zone
    means = (values.abs() * kept).sum(dim=1) / kept.sum(dim=1).clamp(min=1)
    scales = (means * MICRO).round().clamp(max=MAX_SCALE).long()
    return Prior.from_signs((values.sign() * kept).to(torch.int8).numpy(), scales.numpy())


def dequantize(prior: Prior) -> Tensor:
    """A float32 tensor[elements, candidates], in nats."""
    scales = torch.tensor(prior.scales / MICRO, dtype=torch.float32)
    return torch.from_numpy(prior.signs()) * scales[:, None]
