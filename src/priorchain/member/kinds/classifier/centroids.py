"""Each label's mean feature, with how noisy it is: from releases, and to and from a row's vector.

    a row's vector = weight × (the mean, 127 numbers of noise like the mean's own, 0.5)

The vote keeps only a row's direction, so the last number gives the means their size again. The
others measure all the noise that a row has gathered: from privacy, from the vote, and from
attackers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from priorchain.member.kinds.classifier.basis import Floats, unit_rows
from priorchain.member.privacy.label_sums import COUNT_SHARE, FEATURE_SHARE, Matrix, Release
from priorchain.priors.label_layout import EXTRAS

_LAST = 0.5
SPREAD = 0.5  # the usual squared distance of a feature from its label's mean
# A label counts not at all below the first of these deviations of its noisy count, and fully above
# the second. Otherwise every member who lacks it would add noise.
_ABSENT, _PRESENT = 0.5, 2.5


@dataclass(frozen=True)
class Centroids:
    means: Matrix  # [labels, features]
    noise: Matrix  # [labels]: the squared length of each mean's error. It is infinite for no mean.
    presence: Matrix  # [labels]: from 0 to 1, how surely there are records behind it

    @classmethod
    def of_releases(cls, releases: Sequence[Release], labels: Sequence[str], features: int) -> Self:
        numbers = {label: number for number, label in enumerate(labels)}
        sums, (variance, presence) = (
            np.zeros((len(labels), features + 1)),
            np.zeros((2, len(labels))),
        )
        for release in releases:
            listed = [at for at, label in enumerate(release.labels) if label in numbers]
            rows, own = [numbers[release.labels[at]] for at in listed], release.sums[listed]
            deviations = own[:, -1] / max(release.deviation, 1e-9)
            weight = np.clip((deviations - _ABSENT) / (_PRESENT - _ABSENT), 0, 1)
            sums[rows] += weight[:, None] * own
            variance[rows] += (weight * release.deviation / FEATURE_SHARE) ** 2
            presence[rows] = np.maximum(presence[rows], weight)
        counts = np.maximum(sums[:, -1] / COUNT_SHARE, 1e-9)
        noise = (features * variance + SPREAD * counts) / counts**2
        means = sums[:, :-1] / FEATURE_SHARE / counts[:, None]
        return cls(means, np.where(presence > 0, noise, np.inf), presence)

    @classmethod
    def of_vectors(cls, vectors: Floats) -> Self:
        is_there = vectors[:, -1] > 1e-9
        rescaled = vectors * (is_there * _LAST / np.maximum(vectors[:, -1], 1e-9))[:, None]
        means, measured = rescaled[:, :-EXTRAS], rescaled[:, -EXTRAS:-1]
        noise = np.square(measured).mean(axis=1) * means.shape[1]
        return cls(means, np.where(is_there, noise, np.inf), is_there.astype(float))

    def vectors(self, chance: np.random.Generator) -> Floats:
        """[labels, features + EXTRAS]. The noisier a mean, the shorter its vector."""
        labels, features = self.means.shape
        deviations = np.sqrt(np.nan_to_num(self.noise, posinf=0) / features)
        measures = deviations[:, None] * chance.standard_normal((labels, EXTRAS - 1))
        whole = np.hstack([self.means, measures, np.full((labels, 1), _LAST)])
        return np.asarray(unit_rows(whole) * (self.presence / np.sqrt(1 + self.noise))[:, None])
