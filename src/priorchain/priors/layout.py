"""Where each number of an adapter schema's bank belongs in a LoRA.

Each layer computes `y += (x @ A.T) @ B`. The bank is every B[rank, outputs] in the layout's order,
flattened, padded with zeros and cut into equal rows. The layout is JSON in the metadata of the
schema's basis, so reading it takes only the first part of the basis, and no torch.
"""

from itertools import accumulate
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, Field

from priorchain.priors import basis_metadata
from priorchain.priors.bank import Bank
from priorchain.priors.schema import Schema
from priorchain.priors.voting import MICRO
from priorchain_ledger import Reason, Rejected

METADATA_KEY = "priorchain.layout"
ROW = 1_024  # positions that share a scale
MAX_POSITIONS = 2_016 * ROW  # the most that fit in a prior
USUAL_RANK, MAX_RANK = 16, 64  # vLLM serves the first by default
MAX_LAYERS = 1_024

_Width = Annotated[int, Field(gt=0, le=MAX_POSITIONS)]


class Layer(BaseModel, frozen=True):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.]{1,200}$")]  # as in `named_modules()`
    inputs: _Width
    outputs: _Width


class Layout(BaseModel, frozen=True):
    model_type: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$")]  # as in its config
    is_conv1d: bool  # GPT-2's layers keep their weights transposed
    rank: Annotated[int, Field(gt=0, le=MAX_RANK)]
    layers: Annotated[tuple[Layer, ...], Field(min_length=1, max_length=MAX_LAYERS)]
    for_noise: bool = False  # whether each A was chosen for members with differential privacy

    @classmethod
    def read(cls, schema: Schema, basis: bytes) -> Self:
        """Nodes do not check a basis, so its reader must."""
        try:
            layout = cls.model_validate_json(basis_metadata.read(basis, METADATA_KEY) or "")
        except ValueError as error:
            raise unusable(schema, "its layout does not decode") from error
        if layout.shape != schema.shape:
            raise unusable(schema, f"its layout does not fit a bank of {list(schema.shape)}")
        if len({layer.name for layer in layout.layers}) < len(layout.layers):
            raise unusable(schema, "its layout names a layer twice")
        return layout

    @property
    def sizes(self) -> list[int]:
        return [self.rank * layer.outputs for layer in self.layers]

    @property
    def positions(self) -> int:
        return sum(self.sizes)

    @property
    def shape(self) -> tuple[int, int]:
        return -(-self.positions // ROW), ROW

    def most_moved(self, bank: Bank, count: int) -> list[tuple[str, float]]:
        """The layers that the bank moves most, with the root mean square of each one's B."""
        parts = np.split(bank.values.ravel(), list(accumulate(self.sizes)))
        moved = [
            (layer.name, float(np.sqrt(np.square(part / MICRO).mean())))
            for layer, part in zip(self.layers, parts, strict=False)
            if part.any()
        ]
        return sorted(moved, key=lambda pair: -pair[1])[:count]


def unusable(schema: Schema, cause: str) -> Rejected:
    return Rejected(Reason.BAD_SCHEMA, f"cannot use the basis of schema {schema.name}: {cause}")
