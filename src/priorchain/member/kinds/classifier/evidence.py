"""What one set of centroids shows to be wrong with another.

Agreement is about 0.9 between two honest means of one label, and far less between two labels. Each
test allows for the noise on both sides, so the more a member adds, the less it can be blamed for.
Companies also mean different things by one word, so low agreement alone proves little.
"""

import numpy as np

from priorchain.member.kinds.classifier.centroids import Centroids
from priorchain.member.privacy.label_sums import Matrix

_MOST_NOISE = 12.0  # a mean with more is no evidence
_LEAST_SQUARE = 0.1  # of a true mean's length
_SAME, _UNRELATED, _OPPOSITE, _MOST_IN_COMMON = 0.45, 0.2, -0.3, 0.5
_MARGIN = 0.2


class Comparison:
    """On the labels that both sides have."""

    def __init__(self, own: Centroids, theirs: Centroids) -> None:
        self._own, self._theirs = own, theirs
        is_shared = is_usable(own) & is_usable(theirs)
        self._shared = shared = np.flatnonzero(is_shared)
        self._square = _usual_square(own)
        self._agreement = (own.means[shared] * theirs.means[shared]).sum(axis=1) / self._square
        self._variance = self._variance_of(own.noise[shared], theirs.noise[shared])
        # Halfway from what all the labels have in common, which whitening may have left, to 1.
        self._different = (1 + min(max(self._between_labels(), 0), _MOST_IN_COMMON)) / 2
        precision = 1 / (self._variance + 0.02)  # honest members differ too
        self._weights = precision / max(precision.sum(), 1e-9)

    def is_inverted(self) -> bool:
        return self._mean_is_below(_OPPOSITE, deviations=4)

    def is_unrelated(self) -> bool:
        return len(self._shared) > 1 and self._mean_is_below(_UNRELATED, deviations=2)

    def stolen(self) -> list[int]:
        """The labels on which the two sides clearly differ."""
        return [int(at) for at in self._shared[self._is_below(self._different, deviations=3)]]

    def is_mislabelled(self, others: Centroids) -> bool:
        """Whether they differ from ours on a label, and the same texts have another label too."""
        own, theirs = self._own, self._theirs
        pairs = (theirs, own), (theirs, others), (own, theirs)
        rivals = np.max([self._likest(*pair) for pair in pairs], axis=0)
        is_another = (rivals > _SAME) & (rivals > self._agreement + _MARGIN)
        if (self._is_below(self._different, deviations=2) & is_another).any():
            return True
        is_mostly_another = self._weights @ (rivals > _SAME) > 0.5
        return bool(is_mostly_another) and self._mean_is_below(self._different, deviations=1.5)

    def _between_labels(self) -> float:
        ours, theirs = (np.flatnonzero(is_usable(side)) for side in (self._own, self._theirs))
        total = self._own.means[ours].sum(axis=0) @ self._theirs.means[theirs].sum(axis=0)
        pairs = len(ours) * len(theirs) - len(self._shared)
        return float(total / self._square - self._agreement.sum()) / max(pairs, 1)

    def _likest(self, side: Centroids, known: Centroids) -> Matrix:
        """For each shared label: one side's surest agreement with another label of `known`.

        Where that side's own mean of the other label agrees better still, the two are just alike.
        """
        usable = np.flatnonzero(is_usable(known))
        agreements = side.means[self._shared] @ known.means[usable].T / self._square
        proper = (side.means[usable] * known.means[usable]).sum(axis=1) / self._square
        proper[~is_usable(side)[usable]] = -np.inf
        counts = (self._shared[:, None] != usable) & (agreements > proper)
        variances = self._variance_of(known.noise[usable], side.noise[self._shared, None])
        surely = agreements - 2 * np.sqrt(variances)
        return np.asarray(np.where(counts, surely, 0).max(axis=1, initial=0))

    def _variance_of(self, own_noise: Matrix, their_noise: Matrix) -> Matrix:
        """Of (m + e)·(m + e') / |m|², for independent errors e and e'."""
        crossed = own_noise * their_noise + self._square * (own_noise + their_noise)
        return np.asarray(crossed / self._own.means.shape[1] / self._square**2)

    def _is_below(self, limit: float, deviations: float) -> np.ndarray:
        return np.asarray(self._agreement + deviations * np.sqrt(self._variance) < limit)

    def _mean_is_below(self, limit: float, deviations: float) -> bool:
        deviation = np.sqrt(np.square(self._weights) @ self._variance)
        mean = self._weights @ self._agreement
        return bool(len(self._shared) and mean + deviations * deviation < limit)


def swaps_names(theirs: Centroids, anchors: Matrix) -> bool:
    """Whether two of their means each clearly fit the other's anchor, and not their own.

    One misfit proves nothing, since a label's name may mislead. Every validator can see this.
    """
    usable = np.flatnonzero(is_usable(theirs))
    length = np.sqrt(_usual_square(theirs))
    cosines = theirs.means[usable] @ anchors[usable].T / length  # [means, anchors]
    deviations = np.sqrt(theirs.noise[usable] / anchors.shape[1])[:, None] / length
    surely = cosines - 2 * deviations
    misfits = (surely > 0.3) & (surely > np.diag(cosines)[:, None] + 0.2)
    return bool((misfits & misfits.T).any())


def is_usable(centroids: Centroids) -> np.ndarray:
    """Noise alone makes a few labels seem present. Those are far noisier than the real ones."""
    is_clear = (centroids.presence > 0.75) & (centroids.noise < _MOST_NOISE)
    usual = np.median(centroids.noise[is_clear]) if is_clear.any() else 0
    return np.asarray(is_clear & (centroids.noise < 3 + 2 * usual))


def _usual_square(centroids: Centroids) -> float:
    """Of a true mean's length, without its noise."""
    usable = is_usable(centroids)
    noise = centroids.noise[usable]
    squares, weights = (
        np.square(centroids.means[usable]).sum(axis=1) - noise,
        1 / (noise + 0.5) ** 2,
    )
    # It leans to the usual value while the noise leaves little else to go by.
    return max(float((weights @ squares + 0.2 * 0.4) / (weights.sum() + 0.2)), _LEAST_SQUARE)
