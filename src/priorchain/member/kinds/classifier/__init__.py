"""Classifier schemas: one vector for each label, on a frozen sentence encoder."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from priorchain.member.corpus.corpus import Purpose
from priorchain.member.kinds.info import Job, KindInfo
from priorchain.member.models.options import ENCODER
from priorchain.member.options import Options, option
from priorchain.priors import Bank, Schema
from priorchain.priors.label_layout import LabelLayout
from priorchain.priors.schema import CLASSIFIER


class ClassifierDesign(Options):
    # A path, a list of labels, or a dict from each label to its description.
    labels: Any = option(
        "For classifiers: a PUBLIC file with a label on each line, then perhaps a tab and a "
        "description.",
        typed_as=Path,
    )


class ClassifierInfo(KindInfo):
    name = "classifier"
    basis_kind = CLASSIFIER
    summary = "A classifier gives each text one of a list of labels."
    fitted = "A classifier"
    learns_answers = True
    model_class = ENCODER
    # It is small enough for a CPU, and has few features, each of which gets noise.
    default_model = "sentence-transformers/all-MiniLM-L6-v2"
    default_epsilon = 3.0
    purpose = Purpose.LABELS
    counted_in = "records"
    needs_a_sample = False
    releases_once = True
    options: ClassVar[Mapping[Job, type[Options]]] = {
        Job.DESIGN: ClassifierDesign,
        Job.LEARN: Options,
        Job.EXPORT: Options,
    }
    formats: ClassVar[Mapping[str, bool]] = {"sentence-transformers": True, "onnx": True}
    class_name = f"{__name__}.kind:ClassifierKind"

    def describe(self, schema: Schema, basis: bytes) -> str:
        return f"a classifier of {len(LabelLayout.read(schema, basis).labels)} labels"

    def summarise(
        self, schema: Schema, basis: Callable[[], bytes], bank: Bank, count: int
    ) -> dict[str, Any]:
        layout = LabelLayout.read(schema, basis())
        rows = zip(layout.labels, layout.firmness(bank).round(3).tolist(), strict=True)
        ranked = sorted(rows, key=lambda row: -row[1])
        return {
            "labels": len(layout.labels),
            "top_labels": [{"label": label, "firmness": share} for label, share in ranked[:count]],
        }
