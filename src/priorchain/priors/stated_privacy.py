"""The privacy that a schema's creator states for its members.

It is what a member takes unless it chooses otherwise. No node can check that a member has.
"""

from typing import Literal, Self

from pydantic import BaseModel, Field

from priorchain.priors import basis_metadata
from priorchain.priors.schema import CLASSIFIER, Schema

_KEY = "priorchain.privacy"


class StatedPrivacy(BaseModel, frozen=True):
    version: Literal[1] = 1
    epsilon: float | None = Field(ge=0.1, le=50)  # None states that there is no privacy

    @classmethod
    def read(cls, basis: bytes) -> Self | None:
        """None if the schema states nothing that this release can read, as before release 0.3."""
        try:
            text = basis_metadata.read(basis, _KEY)
            return None if text is None else cls.model_validate_json(text)
        except ValueError:
            return None

    def written_into(self, basis: bytes) -> bytes:
        return basis_metadata.with_value(basis, _KEY, self.model_dump_json())

    def __str__(self) -> str:
        return "no privacy" if self.epsilon is None else f"ε = {self.epsilon:g}"


def in_words(stated: StatedPrivacy | None) -> str:
    return str(stated) if stated else "not stated"


def measures_gain(schema: Schema, stated: StatedPrivacy | None) -> bool:
    """Private members and a classifier's only vote for a step, so its gain measures nothing."""
    return schema.basis_kind != CLASSIFIER and (stated is None or stated.epsilon is None)
