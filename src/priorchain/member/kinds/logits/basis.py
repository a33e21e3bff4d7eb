"""A schema's elements: a constant, and principal components of the final hidden state."""

from dataclasses import dataclass, fields
from typing import Self

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from priorchain.priors import Schema
from priorchain.priors.layout import unusable

MAX_GENERAL_TOKENS = 32_768


@dataclass(frozen=True)
class Basis:
    origin: Tensor  # [hidden]: where every feature is zero
    spread: Tensor  # [hidden]
    components: Tensor  # [components, hidden], int8
    steps: Tensor  # [components]: the size of one int8 step
    general: Tensor  # [passages, tokens], int32: text on which the bank should change nothing

    @classmethod
    def fit(cls, hidden: Tensor, count: int, origin: Tensor, general: Tensor) -> Self:
        """The top components of the standardised state around `origin`, with a mean square of 1.

        They share one divisor. Whitening each would give the weak directions, which are mostly
        noise, as much say as the strong ones.
        """
        spread = hidden.std(dim=0).clamp(min=1e-6)
        standard = (hidden - origin) / spread
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            rank = min(2 * count + 1, *standard.shape)  # a full SVD of a wide model takes minutes
            top = torch.svd_lowrank(standard, q=rank, niter=4)[2].T[:count]
        steps = top.abs().amax(dim=1) / 127
        components = (top / steps[:, None]).round().to(torch.int8)
        if count:
            steps /= (standard @ top.T).square().mean().sqrt().clamp(min=1e-6)
        return cls(origin, spread, components.contiguous(), steps, general.int().contiguous())

    @classmethod
    def decode(cls, schema: Schema, data: bytes) -> Self:
        """Nodes do not check a basis, so its reader must."""
        try:
            basis = cls(**safetensors.torch.load(data))
        except (SafetensorError, TypeError) as error:
            raise unusable(schema, "it does not decode") from error
        count, width = schema.elements - 1, basis.width
        *shapes, general = (getattr(basis, field.name).shape for field in fields(basis))
        if shapes != [(width,), (width,), (count, width), (count,)]:
            raise unusable(schema, f"its shapes do not fit {schema.elements} elements")
        if len(general) != 2 or basis.general.dtype != torch.int32 or (basis.general < 0).any():
            raise unusable(schema, "its general text is not a table of tokens")
        if general[0] * max(general[1], 1) > MAX_GENERAL_TOKENS:
            raise unusable(schema, f"its general text has over {MAX_GENERAL_TOKENS} tokens")
        if not all(part.isfinite().all() for part in basis.affine()):
            raise unusable(schema, "it is not finite")
        return basis

    def encode(self) -> bytes:
        return safetensors.torch.save(vars(self))

    @property
    def elements(self) -> int:
        return 1 + len(self.components)

    @property
    def width(self) -> int:
        return self.origin.numel()

    def affine(self) -> tuple[Tensor, Tensor]:
        """down[elements, hidden] and offset[elements]: features are `hidden @ down.T + offset`."""
        down = self.components.float() * self.steps.float()[:, None] / self.spread.float()
        offset = -down @ self.origin.float()
        return torch.nn.functional.pad(down, (0, 0, 1, 0)), torch.cat([torch.ones(1), offset])

    def features(self, hidden: Tensor) -> Tensor:
        """hidden[..., hidden] to features[..., elements]. Element 0 is the constant."""
        return torch.nn.functional.linear(hidden.float(), *self.affine())
