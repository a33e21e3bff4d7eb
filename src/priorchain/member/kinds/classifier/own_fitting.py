"""A classifier fitted further to one's own records, with no noise. It is never published."""

from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from priorchain.member.kinds.classifier.basis import Basis, Floats, unit_rows
from priorchain.member.kinds.classifier.centroids import Centroids
from priorchain.member.kinds.classifier.head import REFINEMENT_UNIT, Head, head_of, nearest_centroid
from priorchain.member.kinds.classifier.knowledge import Knowledge
from priorchain.member.kinds.classifier.votes import values_for, vectors_in, votes_in
from priorchain.priors import Schema, basis_metadata
from priorchain.priors.label_layout import METADATA_KEY
from priorchain.priors.schema import split_basis
from priorchain_ledger.hashing import sha256

_MOST_RECORDS, _STAND_INS = 16_384, 4_096
# These were tuned on the benchmark's tuning seeds.
_DECAY = 2e-5
_LIKE_OURS = (
    0.3  # the share of a stand-in that is one's own mean, as real texts are nearer to those
)
_HANDICAP = 1.0  # logits off one's own labels, whose real records are easier to fit than stand-ins


def alone(knowledge: Knowledge) -> Head:
    """One's own centroids, and the names for the other labels."""
    return nearest_centroid(knowledge.centroids(), knowledge.basis.anchors.astype(float))


def with_own(knowledge: Knowledge, values: Floats) -> Head:
    """Softmax regression from the bank's head.

    By themselves, one's own records would teach it that the other labels never occur. So those get
    stand-ins: the bank's mean of the label, plus one of the own records' distances from its mean.
    """
    basis, layout, own = knowledge.basis, knowledge.basis.layout, knowledge.centroids()
    start, chance = head_of(basis, values), np.random.default_rng(0)
    features, labels = _some_records(knowledge, chance)
    shared = Centroids.of_vectors(vectors_in(votes_in(values[layout.centroids]), layout.width))
    others = np.flatnonzero(own.presence == 0)
    theirs = np.tile(others, _STAND_INS // max(len(others), 1))
    offsets = (features - own.means[labels])[chance.integers(len(labels), size=len(theirs))]
    ours = own.means[chance.choice(labels, len(theirs))]
    means = (1 - _LIKE_OURS) * _typical(basis, shared, own)[theirs] + _LIKE_OURS * ours
    # Each label weighs alike.
    everything = np.append(labels, theirs)
    weights = 1 / np.bincount(everything)[everything]
    head = _regressed(start, np.vstack([features, unit_rows(means + offsets)]), everything, weights)
    return Head(head.weights, head.bias - _HANDICAP * (own.presence > 0))


def as_a_bank(
    schema: Schema, basis: Basis, basis_data: bytes, head: Head
) -> tuple[Schema, bytes, Floats]:
    """A local schema whose bank is all refinement, so that every export and loader takes it."""
    layout = basis.layout.model_copy(update={"is_refined": True, "rotations": 1})
    values = np.zeros(layout.shape)
    names = head_of(replace(basis, layout=layout), values)
    change = np.zeros((len(layout.labels), layout.width))
    change[:, : layout.features], change[:, -1] = (
        head.weights - names.weights,
        head.bias - names.bias,
    )
    values[layout.refinements] = values_for(change / REFINEMENT_UNIT)
    data = basis_metadata.with_value(basis_data, METADATA_KEY, layout.model_dump_json())
    rows, columns = layout.shape
    local = replace(
        schema,
        elements=rows,
        candidates=tuple(range(columns)),
        candidate_text=("",) * columns,
        basis_parts=tuple(map(sha256, split_basis(data))),
    )
    return local, data, values


def _some_records(knowledge: Knowledge, chance: np.random.Generator) -> tuple[Floats, np.ndarray]:
    """A fair sample, so that memory is bounded."""
    features = np.zeros((0, knowledge.basis.layout.features), np.float32)
    labels, keys = np.zeros(0, int), np.zeros(0)
    for more_features, more_labels in knowledge.batches():
        keys = np.append(keys, chance.random(len(more_labels)))
        kept = keys.argsort()[:_MOST_RECORDS]
        features = np.vstack([features, more_features])[kept]
        labels, keys = np.append(labels, more_labels)[kept], keys[kept]
    return features, labels


def _typical(basis: Basis, shared: Centroids, own: Centroids) -> Floats:
    """Each label's likeliest true mean, at the length that one's own means have."""
    square = np.square(own.means[own.presence > 0]).sum(axis=1).mean()
    trust = (square / (square + shared.noise))[:, None]
    guess = trust * shared.means + (1 - trust) * np.sqrt(square) * basis.anchors / 2
    return np.asarray(np.sqrt(square) * unit_rows(guess))


@torch.enable_grad()
def _regressed(start: Head, features: Floats, labels: np.ndarray, weights: Floats) -> Head:
    inputs, base, shares = (
        torch.tensor(one).float()
        for one in (features, start.scores(features), weights / weights.sum())
    )
    change = torch.zeros(len(start.bias), features.shape[1] + 1, requires_grad=True)
    optimiser = torch.optim.LBFGS([change], max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        scores = base + inputs @ change[:, :-1].T + change[:, -1]
        total = shares @ cross_entropy(scores, torch.from_numpy(labels), reduction="none")
        total = total + _DECAY * change.square().sum()
        total.backward()
        return total

    optimiser.step(loss)
    found = change.detach().double().numpy()
    return Head(start.weights + found[:, :-1], start.bias + found[:, -1])
