"""Choosing the demo or the lab's experiment that `--kind` names."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeVar

from priorchain.member import kinds
from priorchain.member.kinds.logits import LogitsInfo
from priorchain.member.models.options import ENCODER, Hardware
from priorchain.member.options import option
from priorchain_ledger import Reason, Rejected

_SMALL_MODEL = "distilbert/distilgpt2"
_QUICKER = {ENCODER: "priorchain.simulation.classifiers:RememberingEncoder"}


class SimulationOptions(Hardware):
    kind: str = option(
        " ".join(info.summary for info in kinds.KINDS),
        LogitsInfo.name,
        metavar="|".join(info.name for info in kinds.KINDS),
    )
    model: str | None = option(
        f"A Hugging Face id; by default {_SMALL_MODEL}, or a classifier's usual."
    )

    @property
    def model_id(self) -> str:
        return self.model or kinds.named(self.kind).default_model or _SMALL_MODEL

    def load_model(self) -> Any:
        usual = kinds.named(self.kind).model_class
        return self.load(self.model_id, as_a=_QUICKER.get(usual, usual))


class _Choice(Protocol):
    @property
    def own_options(self) -> tuple[str, ...]: ...


T = TypeVar("T", bound=_Choice)


def choose(by_kind: Mapping[str, T], options: SimulationOptions) -> T:
    """An option of another kind's would do nothing, so it is a mistake."""
    if options.kind not in by_kind:
        cause = f"there is no kind {options.kind!r:.60}: choose from {', '.join(by_kind)}"
        raise Rejected(Reason.BAD_ARGUMENT, cause)
    chosen = by_kind[options.kind]
    for kind, other in by_kind.items():
        for name in other.own_options:
            if name in options.model_fields_set and name not in chosen.own_options:
                raise kinds.misplaced(name, belongs_to=kind, given_for=options.kind)
    return chosen
