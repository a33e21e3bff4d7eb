"""The kinds of schema, chosen by `basis_kind`."""

from priorchain.member.kinds.adapter.kind import AdapterKind
from priorchain.member.kinds.interface import Kind
from priorchain.member.kinds.logits.kind import LogitsKind
from priorchain.priors import Schema
from priorchain.priors.layout import unusable
from priorchain.priors.schema import ADAPTER_BASIS, LOGITS_BASIS

KINDS: dict[str, type[Kind]] = {LOGITS_BASIS: LogitsKind, ADAPTER_BASIS: AdapterKind}


def kind_of(schema: Schema, basis_data: bytes) -> Kind:
    if schema.basis_kind not in KINDS:
        cause = f"its kind is {schema.basis_kind!r}, and this release knows {' and '.join(KINDS)}"
        raise unusable(schema, cause)
    return KINDS[schema.basis_kind](schema, basis_data)
