"""A schema's elements: a constant, and principal components of the final hidden state."""

from dataclasses import dataclass, fields
from typing import Self

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from priorchain.priors import Schema
from priorchain_ledger import Reason, Rejected

KIND = "pca-int8/1"


@dataclass(frozen=True)
class Basis:
    mean: Tensor  # [hidden]
    spread: Tensor  # [hidden]
    components: Tensor  # [components, hidden], int8
    steps: Tensor  # [components]: the size of one int8 step

    @classmethod
    def fit(cls, hidden: Tensor, count: int) -> Self:
        """The top components of the standardised state, with a mean variance of 1.

        They share one divisor. Whitening each would give the weak directions, which are mostly
        noise, as much say as the strong ones.
        """
        mean, spread = hidden.mean(dim=0), hidden.std(dim=0).clamp(min=1e-6)
        standard = (hidden - mean) / spread
        top = torch.linalg.svd(standard, full_matrices=False).Vh[:count]
        steps = top.abs().amax(dim=1) / 127
        components = (top / steps[:, None]).round().to(torch.int8)
        if count:
            steps /= (standard @ top.T).var(dim=0).mean().sqrt().clamp(min=1e-6)
        return cls(mean, spread, components.contiguous(), steps)

    @classmethod
    def decode(cls, schema: Schema, data: bytes) -> Self:
        """Nodes do not check a basis, so its reader must."""
        if schema.basis_kind != KIND:
            raise _unusable(schema, f"its kind is {schema.basis_kind!r}, not {KIND!r}")
        try:
            basis = cls(**safetensors.torch.load(data))
        except (SafetensorError, TypeError) as error:
            raise _unusable(schema, "it does not decode") from error
        count, width = schema.elements - 1, basis.mean.numel()
        shapes = [getattr(basis, field.name).shape for field in fields(basis)]
        if shapes != [(width,), (width,), (count, width), (count,)]:
            raise _unusable(schema, f"its shapes do not fit {schema.elements} elements")
        if not basis.features(torch.zeros(1, width)).isfinite().all():
            raise _unusable(schema, "it is not finite")
        return basis

    def encode(self) -> bytes:
        return safetensors.torch.save(vars(self))

    @property
    def elements(self) -> int:
        return 1 + len(self.components)

    def features(self, hidden: Tensor) -> Tensor:
        """hidden[..., hidden] to features[..., elements]. Element 0 is the constant."""
        standard = ((hidden - self.mean) / self.spread).float()
        projected = standard @ self.components.float().T * self.steps.float()
        return torch.nn.functional.pad(projected, (1, 0), value=1.0)


def _unusable(schema: Schema, cause: str) -> Rejected:
    return Rejected(Reason.BAD_SCHEMA, f"cannot use the basis of schema {schema.name}: {cause}")
