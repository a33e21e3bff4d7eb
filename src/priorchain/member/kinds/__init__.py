"""The kinds of schema. Each is one folder, and `KINDS` is the only list of them.

A folder has a `KindInfo`, which loads no torch, and a `Kind`, which does the work.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from priorchain.member.kinds.adapter import AdapterInfo
from priorchain.member.kinds.classifier import ClassifierInfo
from priorchain.member.kinds.info import Job, KindInfo
from priorchain.member.kinds.logits import LogitsInfo
from priorchain.member.options import Options, flag, no_such_option
from priorchain.priors import Schema
from priorchain.priors.layout import unusable
from priorchain_ledger import Reason, Rejected

if TYPE_CHECKING:
    from priorchain.member.kinds.interface import Kind

KINDS: tuple[KindInfo, ...] = (ClassifierInfo(), AdapterInfo(), LogitsInfo())


def named(name: str) -> KindInfo:
    for info in KINDS:
        if info.name == name:
            return info
    choices = ", ".join(info.name for info in KINDS)
    raise Rejected(Reason.BAD_ARGUMENT, f"there is no kind {name!r:.60}: choose from {choices}")


def known(schema: Schema) -> KindInfo | None:
    """Anyone may create a schema with any text as its `basis_kind`."""
    return next((info for info in KINDS if info.basis_kind == schema.basis_kind), None)


def name_of(schema: Schema) -> str:
    info = known(schema)
    return info.name if info else "unknown"


def info_of(schema: Schema) -> KindInfo:
    info = known(schema)
    if info is None:
        ours = ", ".join(one.basis_kind for one in KINDS)
        raise unusable(schema, f"its kind is {schema.basis_kind!r}, and this release knows {ours}")
    return info


def kind_of(schema: Schema, basis_data: bytes) -> "Kind":
    return info_of(schema).implementation()(schema, basis_data)


def options_for(job: Job) -> list[type[Options]]:
    """Those of every kind, as a command offers them."""
    return [info.options[job] for info in KINDS]


def check_known(job: Job, names: Iterable[str]) -> None:
    """Refuse an option that no kind has, before it is known which kind the schema is."""
    for name in names:
        if not any(name in options.model_fields for options in options_for(job)):
            raise no_such_option(name)


def own_options(info: KindInfo, job: Job, given: Mapping[str, Any]) -> Options:
    """An option of another kind would do nothing, so it is a mistake."""
    for name in given.keys() - info.options[job].model_fields.keys():
        for other in KINDS:
            if name in other.options[job].model_fields:
                raise misplaced(name, belongs_to=other.name, given_for=info.name)
    return info.options[job].of(given)


def misplaced(option: str, *, belongs_to: str, given_for: str) -> Rejected:
    cause = f"{flag(option)} is for schemas of kind {belongs_to}"
    return Rejected(Reason.BAD_ARGUMENT, f"{cause}, and this one's kind is {given_for}")
