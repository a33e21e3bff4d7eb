"""From a bank to the linear layer that gives each label its score."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from priorchain.member.kinds.classifier.basis import Basis, Floats
from priorchain.member.kinds.classifier.centroids import Centroids
from priorchain.member.kinds.classifier.votes import vectors_in, votes_in
from priorchain.member.privacy.label_sums import Matrix

REFINEMENT_UNIT = 10.0  # logits for a bank's value of 1, so that a step fits a prior's scale

# These were tuned together, on the benchmark's tuning seeds.
_EVEN_NOISE = 1.5  # with this much, a mean is trusted by half
_NAME_SHARE = 1.45  # of what the anchors predict, for the part that is not trusted
_NOISE_IN_LENGTH = 0.7  # the share of a vector's measured noise that is taken off its length
_DOUBT_BONUS = 0.08  # a text is further from a doubtful vector than from its label's true mean
_SHARPNESS = 32.0  # logits for a unit of cosine, for each unit of the vectors' usual length

_USUAL_SLOPE = 0.5  # of means on anchors. It stands in for the evidence of about one label.


@dataclass(frozen=True)
class Head:
    weights: Matrix  # [labels, features]
    bias: Matrix  # [labels]

    def scores(self, features: Floats) -> Matrix:
        return np.asarray(features @ self.weights.T + self.bias)

    def __call__(self, features: Floats) -> Matrix:
        """[texts, labels]: probabilities."""
        return np.asarray(softmax(self.scores(features), axis=1))


def head_of(basis: Basis, values: NDArray[np.number]) -> Head:
    """`values` is the bank, in units and not in millionths."""
    layout = basis.layout
    vectors = vectors_in(votes_in(values[layout.centroids]), layout.width)
    head = nearest_centroid(Centroids.of_vectors(vectors), basis.anchors.astype(float))
    if not layout.is_refined:
        return head
    refined = REFINEMENT_UNIT * vectors_in(votes_in(values[layout.refinements]), layout.width)
    return Head(head.weights + refined[:, : layout.features], head.bias + refined[:, -1])


def nearest_centroid(centroids: Centroids, anchors: Matrix) -> Head:
    """By the cosine about the labels' centre.

    Anchors fill in as far as a mean is noisy or missing.
    """
    trust = _EVEN_NOISE / (_EVEN_NOISE + centroids.noise)  # [labels]
    named = anchors - anchors.mean(axis=0)
    slope = _slope(centroids.means, named, trust)
    offsets = centroids.means - slope * named
    centre = (trust @ offsets + slope * anchors.mean(axis=0)) / (trust.sum() + 1)

    filled_in = _NAME_SHARE * slope * (1 - trust)[:, None] * named
    vectors = trust[:, None] * (centroids.means - centre) + filled_in
    # Noise lengthens a vector, and a cosine would then favour the labels with the most records.
    squares = np.square(vectors).sum(axis=1)
    noise = _EVEN_NOISE * trust * (1 - trust)  # trust² × the mean's noise, also where that is ∞
    lengths = np.sqrt(np.maximum(squares - _NOISE_IN_LENGTH * noise, 0.4 * squares) + 1e-9)

    sharpness = _SHARPNESS * np.average(lengths, weights=trust + 1e-3)
    weights = sharpness * vectors / lengths[:, None]
    return Head(weights, sharpness * _DOUBT_BONUS * (1 - trust) - weights @ centre)


def _slope(means: Matrix, anchors: Matrix, trust: Matrix) -> float:
    """How well the anchors predict the means: about 0 for names that say nothing."""
    anchors = anchors - trust @ anchors / max(trust.sum(), 1e-9)
    usual = float(np.square(anchors).sum(axis=1).mean()) + 1e-9
    covariance = trust @ (means * anchors).sum(axis=1) + _USUAL_SLOPE * usual
    return max(float(covariance / (trust @ np.square(anchors).sum(axis=1) + usual)), 0.01)
