"""Adapter schemas: a LoRA on the inner layers, whose A is fixed and whose B is the bank."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from priorchain.member.kinds.info import DesignOptions, Job, KindInfo, LearningOptions
from priorchain.member.options import Options, option
from priorchain.priors import Bank, Schema
from priorchain.priors.layout import MAX_RANK, USUAL_RANK, Layout


class AdapterDesign(DesignOptions):
    rank: int | None = option(
        f"For adapters: {USUAL_RANK}, or {MAX_RANK} for plain text with no privacy; less if that "
        "does not fit.",
        ge=1,
        le=MAX_RANK,
    )


class AdapterLearning(LearningOptions):
    round_tokens: int | None = option("For adapters: tokens to train on in each round.", ge=1)


class AdapterInfo(KindInfo):
    name = "adapter"
    basis_kind = "lora-f16/1"
    summary = "An adapter is a LoRA on the inner layers."
    fitted = "An adapter"
    learns_answers = True
    options: ClassVar[Mapping[Job, type[Options]]] = {
        Job.DESIGN: AdapterDesign,
        Job.LEARN: AdapterLearning,
        Job.EXPORT: Options,
    }
    formats: ClassVar[Mapping[str, bool]] = {"peft": True, "merged": True, "gguf": False}
    class_name = f"{__name__}.kind:AdapterKind"

    def describe(self, schema: Schema, basis: bytes) -> str:
        layout = Layout.read(schema, basis)
        return f"a LoRA of rank {layout.rank} on {len(layout.layers)} layers"

    def summarise(
        self, schema: Schema, basis: Callable[[], bytes], bank: Bank, count: int
    ) -> dict[str, Any]:
        layout = Layout.read(schema, basis())
        moved = layout.most_moved(bank, count)
        return {
            "rank": layout.rank,
            "layers": len(layout.layers),
            "top_layers": [{"layer": name, "rms": round(rms, 6)} for name, rms in moved],
        }
