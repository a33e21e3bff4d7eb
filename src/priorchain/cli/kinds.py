"""The two kinds of schema, as commands name them."""

from enum import StrEnum

from priorchain.priors import Schema
from priorchain.priors.schema import ADAPTER_BASIS, LOGITS_BASIS
from priorchain_ledger import Reason, Rejected


class KindName(StrEnum):
    ADAPTER = "adapter"
    LOGITS = "logits"

    @classmethod
    def of(cls, schema: Schema) -> "KindName":
        return cls.ADAPTER if schema.is_adapter else cls.LOGITS

    @property
    def basis_kind(self) -> str:
        return ADAPTER_BASIS if self == KindName.ADAPTER else LOGITS_BASIS

    def refuse_unless(self, wanted: "KindName", **options: object) -> None:
        """An option that would do nothing is a mistake. Each is None unless it was given."""
        for name, value in options.items():
            if value is not None and self != wanted:
                flag = f"--{name.replace('_', '-')}"
                cause = f"{flag} is for schemas of kind {wanted}, and this one's kind is {self}"
                raise Rejected(Reason.BAD_ARGUMENT, cause)
