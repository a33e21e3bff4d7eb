"""Where each label belongs in a classifier's bank.

Row i is the *centroid* of label i. Some rows are spare, for labels that come later. A schema with
no privacy has as many rows again, for each label's *refinement*. The layout is JSON in the metadata
of the schema's basis, so reading it takes only the first part of the basis, and no torch.
"""

from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from priorchain.priors import basis_metadata
from priorchain.priors.bank import Bank
from priorchain.priors.layout import unusable
from priorchain.priors.schema import CLASSIFIER, Schema

METADATA_KEY = "priorchain.labels"
MAX_LABELS, MAX_NAME, MAX_DESCRIPTION = 1_000, 100, 1_000
MAX_FEATURES, MAX_COLUMNS = 1_024, 16_384
EXTRAS = 128  # numbers that a row's vector has after its features

_Name = Annotated[
    str, Field(min_length=1, max_length=MAX_NAME, pattern=r"^[^\x00-\x1f\x7f-\x9f]+$")
]


class LabelLayout(BaseModel, frozen=True):
    labels: Annotated[tuple[_Name, ...], Field(min_length=2, max_length=MAX_LABELS)]
    capacity: Annotated[int, Field(ge=2, le=MAX_LABELS)]  # labels that there are rows for
    features: Annotated[int, Field(gt=0, le=MAX_FEATURES)]
    rotations: Annotated[int, Field(gt=0, le=MAX_COLUMNS)]  # under which each vector is sent
    is_refined: bool
    # The schema that this one continues, whose stored releases its members send again.
    lineage: Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")] | None = None

    @classmethod
    def read(cls, schema: Schema, basis: bytes) -> Self:
        """Nodes do not check a basis, so its reader must."""
        try:
            layout = cls.model_validate_json(basis_metadata.read(basis, METADATA_KEY) or "")
        except ValueError as error:
            raise unusable(schema, "its labels do not decode") from error
        if schema.basis_kind != CLASSIFIER or layout.shape != schema.shape:
            raise unusable(schema, f"its labels do not fit a bank of {list(schema.shape)}")
        if not len(set(layout.labels)) == len(layout.labels) <= layout.capacity:
            raise unusable(schema, "it has a label twice, or more labels than rows")
        return layout

    @property
    def width(self) -> int:
        return self.features + EXTRAS

    @property
    def shape(self) -> tuple[int, int]:
        """Each number of each rotation takes a pair of signs."""
        return self.capacity * (2 if self.is_refined else 1), 2 * self.rotations * self.width

    @property
    def centroids(self) -> slice:
        return slice(0, len(self.labels))

    @property
    def refinements(self) -> slice:
        return slice(self.capacity, self.capacity + len(self.labels))

    def firmness(self, bank: Bank) -> NDArray[np.float64]:
        """For each label, the share of its row that was voted for: 0 if no member has the label."""
        rows = bank.values[self.centroids]
        voted = abs(rows[:, 0::2] + rows[:, 1::2]).mean(axis=1)
        return np.asarray(voted / max(2 * abs(rows).max(), 1))
