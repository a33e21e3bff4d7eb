"""Designing a classifier from its labels, and from a public sample if there is one."""

import json
import re
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from priorchain.member.corpus import Corpus, Labelled
from priorchain.member.kinds.classifier.basis import Basis, Floats, features_of, unit_rows
from priorchain.member.kinds.classifier.judging import RULES
from priorchain.member.kinds.classifier.labels import Labels
from priorchain.member.models.encoder import Encoder
from priorchain.member.progress import Progress
from priorchain.priors import Schema
from priorchain.priors.label_layout import (
    EXTRAS,
    MAX_COLUMNS,
    MAX_FEATURES,
    MAX_LABELS,
    LabelLayout,
)
from priorchain.priors.layout import MAX_POSITIONS
from priorchain.priors.schema import BASIS_PART_BYTES, CLASSIFIER, split_basis
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import sha256

MOST_SAMPLED = 4_096  # records
# More rotations make the vote more exact. Refinement corrects what fewer leave.
_ROTATIONS, _ROTATIONS_IF_REFINED = 16, 4
# Stronger whitening would raise the directions in which there is little but noise.
_WHITENING_BY_NAMES, _WHITENING_BY_SAMPLE = 0.06, 0.12
_NAME_WEIGHT = 3  # in an anchor, where each public example weighs 1


@dataclass(frozen=True)
class Public:
    """Embeddings of all that is public, each of length 1."""

    names: Floats  # [labels, dimensions]
    sample: Floats  # [records, dimensions]
    sample_labels: list[list[int]]

    @classmethod
    def of(cls, encoder: Encoder, labels: Labels, sample: Corpus, progress: Progress) -> Self:
        records = [
            r
            for r in islice(sample.records(), MOST_SAMPLED)
            if isinstance(r, Labelled) and r.prompt
        ]
        if sample.sources and not records:
            raise sample.nothing_found()
        texts = [*map(_in_words, labels.described.items()), *(one.prompt for one in records)]
        with progress("Designing the schema", len(texts)) as advance:
            embeddings = unit_rows(encoder.encode(texts))
            advance(len(texts))
        numbers = [[n for n in map(labels.number_of, r.labels) if n is not None] for r in records]
        return cls(embeddings[: len(labels.names)], embeddings[len(labels.names) :], numbers)

    def whitening(self, features: int) -> Floats:
        """(I + λ d M)^(-1/2), for the second moment M, in its `features` widest directions.

        M is not centred, so this also shrinks what all texts have in common. Subtracting a mean
        would do harm where the names are unlike the records.
        """
        dimensions = self.names.shape[1]
        # A few texts say little of the rest, and would shrink just what tells their labels apart.
        moment = _WHITENING_BY_NAMES * self.names.T @ self.names / max(len(self.names), 24)
        moment += _WHITENING_BY_SAMPLE * self.sample.T @ self.sample / (len(self.sample) + 30)
        values, vectors = np.linalg.eigh(moment.astype(float))  # the widest are last
        return np.asarray((vectors / np.sqrt(1 + dimensions * values.clip(0)))[:, -features:])

    def by_label(self, transform: Floats) -> dict[str, np.ndarray]:
        """The parts of a basis that have a row for each label."""
        names = features_of(self.names, transform)
        sums, counts = np.zeros_like(names), np.zeros(len(names), np.int32)
        for feature, labels in zip(
            features_of(self.sample, transform), self.sample_labels, strict=True
        ):
            sums[labels] += feature
            counts[labels] += 1
        return {
            "anchors": unit_rows(_NAME_WEIGHT * names + sums).astype(np.float16),
            "sample_means": (sums / np.maximum(counts, 1)[:, None]).astype(np.float16),
            "sample_counts": counts,
        }


def design_basis(labels: Labels, public: Public, *, is_private: bool) -> Basis:
    capacity = min(len(labels.names) + max(len(labels.names) // 4, 8), MAX_LABELS)
    pairs = min(MAX_POSITIONS // (capacity * (1 if is_private else 2)), MAX_COLUMNS) // 2
    features = min(public.names.shape[1], MAX_FEATURES, pairs - EXTRAS)
    wanted = _ROTATIONS if is_private else _ROTATIONS_IF_REFINED
    layout = LabelLayout(
        labels=labels.names,
        capacity=capacity,
        features=features,
        rotations=min(wanted, pairs // (features + EXTRAS)),
        is_refined=not is_private,
    )
    transform = public.whitening(features).astype(np.float16)
    return Basis(layout, labels, transform, **public.by_label(transform))


def with_more_labels(old: Basis, lineage: str, labels: Labels, public: Public) -> Basis:
    """The same features, so that stored releases still fit. The old labels keep their rows."""
    if gone := [name for name in old.labels.names if name not in labels.described]:
        cause = f"--from keeps every label, and the new list lacks {gone[0]!r}"
        raise Rejected(Reason.BAD_FILE, cause)
    order = list(dict.fromkeys([*old.labels.names, *labels.names]))
    places = [labels.names.index(name) for name in order]
    parts = {name: part[places] for name, part in public.by_label(old.transform).items()}
    if not len(public.sample):  # the old ones may have had public examples
        kept = [
            at
            for at, name in enumerate(old.labels.names)
            if old.labels.described[name] == labels.described[name]
        ]
        for name, part in parts.items():
            part[kept] = getattr(old, name)[kept]
    layout = old.layout.model_copy(update={"labels": tuple(order), "lineage": lineage})
    if len(order) > layout.capacity:
        rows = len(order) * (2 if layout.is_refined else 1)
        rotations = min(layout.rotations, MAX_POSITIONS // (2 * rows * layout.width))
        if not rotations:
            raise Rejected(
                Reason.TOO_LARGE, f"{len(order)} labels do not fit this schema's features"
            )
        layout = layout.model_copy(update={"capacity": len(order), "rotations": rotations})
    in_order = Labels({name: labels.described[name] for name in order})
    return Basis(layout, in_order, old.transform, **parts)


def schema_for(encoder: Encoder, name: str, basis: Basis) -> Schema:
    if len(json.dumps(basis.layout.model_dump_json())) > BASIS_PART_BYTES * 3 // 4:
        cause = "the labels are too long in all: shorten them, and put the rest in descriptions"
        raise Rejected(Reason.TOO_LARGE, cause)
    rows, columns = basis.layout.shape
    return Schema(
        name=name,
        model_id=encoder.id,
        model_fingerprint=encoder.fingerprint,
        tokenizer_fingerprint=encoder.tokenizer_fingerprint,
        candidates=tuple(range(columns)),
        candidate_text=("",) * columns,
        elements=rows,
        basis_kind=CLASSIFIER,
        basis_parts=tuple(map(sha256, split_basis(basis.encode()))),
        rules=RULES,
    )


def _in_words(label: tuple[str, str]) -> str:
    name, description = label
    words = re.sub("_+", " ", name)
    if not description or name.isdecimal():
        return description or words
    return f"{words}: {description}"
