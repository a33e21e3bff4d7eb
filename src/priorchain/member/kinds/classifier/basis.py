"""The public, fixed half of a classifier.

transform       float16 [dimensions, features]: an embedding times this, at length 1, is a feature
anchors         float16 [labels, features]: the feature of each label's name and public examples
sample_means    float16 [labels, features]: the mean feature of each label's public examples
sample_counts   int32 [labels]: how many those are
descriptions    uint8: a JSON list, with a string for each label
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import TypeAdapter
from safetensors import SafetensorError

from priorchain.member.kinds.classifier.labels import Labels
from priorchain.member.models.encoder import Encoder
from priorchain.priors import Schema
from priorchain.priors.label_layout import METADATA_KEY, LabelLayout
from priorchain.priors.layout import unusable

Floats = NDArray[np.floating]


@dataclass(frozen=True)
class Basis:
    layout: LabelLayout
    labels: Labels
    transform: NDArray[np.float16]
    anchors: NDArray[np.float16]
    sample_means: NDArray[np.float16]
    sample_counts: NDArray[np.int32]

    @classmethod
    def decode(cls, schema: Schema, data: bytes) -> Self:
        layout = LabelLayout.read(schema, data)
        try:
            tensors = safetensors.numpy.load(data)
            transform, anchors = tensors["transform"], tensors["anchors"]
            means, counts = tensors["sample_means"], tensors["sample_counts"]
            said = TypeAdapter(list[str]).validate_json(tensors["descriptions"].tobytes())
            labels = Labels(dict(zip(layout.labels, said, strict=True)))
        except (SafetensorError, KeyError, ValueError, TypeError) as error:
            raise unusable(schema, "it does not decode") from error
        is_right = (
            transform.dtype == anchors.dtype == means.dtype == np.float16
            and transform.shape[1:] == (layout.features,)
            and anchors.shape == means.shape == (len(layout.labels), layout.features)
            and counts.dtype == np.int32
            and counts.shape == (len(layout.labels),)
        )
        if not (is_right and all(np.isfinite(one).all() for one in (transform, anchors, means))):
            raise unusable(schema, "its tensors are not finite float16 of their shapes")
        return cls(layout, labels, transform, anchors, means, counts)

    def encode(self) -> bytes:
        said = json.dumps(list(self.labels.described.values())).encode()
        tensors: dict[str, np.ndarray] = {
            "transform": np.ascontiguousarray(self.transform),
            "anchors": np.ascontiguousarray(self.anchors),
            "sample_means": np.ascontiguousarray(self.sample_means),
            "sample_counts": np.ascontiguousarray(self.sample_counts),
            "descriptions": np.frombuffer(said, np.uint8),
        }
        return safetensors.numpy.save(tensors, {METADATA_KEY: self.layout.model_dump_json()})

    def features(self, encoder: Encoder, texts: Sequence[str]) -> NDArray[np.float32]:
        return features_of(encoder.encode(texts), self.transform)


def features_of(embeddings: Floats, transform: Floats) -> NDArray[np.float32]:
    return unit_rows(np.nan_to_num(embeddings) @ transform.astype(np.float32)).astype(np.float32)


def unit_rows(rows: Floats) -> Floats:
    """A row of zeros stays as it is."""
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12))
