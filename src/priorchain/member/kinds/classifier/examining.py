"""Whether a prior of a classifier is its author's own work. It reads nothing private.

The gate has already stopped random and inverted signs. What is left is copies, and priors that hold
only the public sample.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from priorchain.member.kinds.classifier.basis import Basis
from priorchain.member.kinds.classifier.centroids import Centroids
from priorchain.member.kinds.classifier.evidence import is_usable
from priorchain.member.kinds.classifier.knowledge import Given
from priorchain.member.kinds.classifier.learning import Learner
from priorchain.member.kinds.classifier.votes import vectors_in, votes_in
from priorchain.member.kinds.examining import EarlierPriors, checks_of
from priorchain.member.privacy.label_sums import COUNT_SHARE, FEATURE_SHARE, Matrix, Release
from priorchain.priors import Bank, Prior
from priorchain.roles import Judge
from priorchain.roles.validator import Findings

_COPIED = 6.0  # standard deviations, by which a prior's coins match an earlier one's
_SAME_MEANS = 1.15  # times the distance from the sample's means that the vote itself causes
_SAME_COUNT = 1.3  # a ratio of records that noise cannot be sure to tell from 1


class ClassifierExaminer:
    def __init__(self, basis: Basis, deviation: float) -> None:
        """`deviation` is that of a release's noise at the schema's ε, or 0."""
        self._basis, self._deviation, layout = basis, deviation, basis.layout
        self._earlier = EarlierPriors(len(layout.labels) * layout.shape[1] // 2, self._coins)

    def remember(self, priors: Mapping[str, Prior], aggregate: Prior | None) -> None:
        self._earlier.add(priors, aggregate)

    def examine(
        self, round: int, bank: Bank, priors: Mapping[str, Prior], judge: Judge
    ) -> Findings:
        layout, earlier = self._basis.layout, self._earlier.rows()
        work, total = [], np.zeros((len(layout.labels), layout.width))
        for prior in priors.values():
            vectors = self._vectors(prior)
            is_copy = abs(earlier @ self._earlier.of(prior)).max(initial=0) > _COPIED
            work.append(not is_copy and not self._is_the_sample(Centroids.of_vectors(vectors)))
            total += vectors
        return Findings(work, checks_of(total[:, : layout.features], round))

    def _coins(self, prior: Prior) -> NDArray[np.int8]:
        """How its abstentions fell. An honest prior tosses them anew, and a copy keeps them."""
        signs = prior.signs()[self._basis.layout.centroids]
        return np.asarray(np.sign(signs[:, 0::2] - signs[:, 1::2]))

    def _is_the_sample(self, theirs: Centroids) -> bool:
        """It has the sample's labels, and either its very means or as many records of each."""
        is_public, has = self._basis.sample_counts > 0, is_usable(theirs)
        # Noise makes a few labels seem present, and hides a few.
        if np.sum(is_public & has) < 0.75 * max(np.sum(is_public | has), 1):
            return False
        rows = is_public & has
        counts, noise = self._basis.sample_counts[rows], theirs.noise[rows]
        expected = theirs.means.shape[1] * (self._deviation / FEATURE_SHARE / counts) ** 2
        ratios = np.sqrt(expected / noise)  # of its records to the sample's
        is_as_large = 1 / _SAME_COUNT < np.median(ratios) < _SAME_COUNT
        is_as_near = self._apart(theirs)[rows].sum() < _SAME_MEANS * self._samples_own[rows].sum()
        return bool(is_as_large or is_as_near)

    def _apart(self, centroids: Centroids) -> Matrix:
        return np.asarray(np.square(centroids.means - self._basis.sample_means).sum(axis=1))

    @cached_property
    def _samples_own(self) -> Matrix:
        """How far from the sample's means its own priors are."""
        basis, layout = self._basis, self._basis.layout
        means = FEATURE_SHARE * basis.sample_means.astype(float)
        sums = (
            np.column_stack([means, np.full(len(means), COUNT_SHARE)])
            * basis.sample_counts[:, None]
        )
        learner = Learner(Given(basis, [Release(layout.labels, sums, deviation=0)]))
        priors = (learner(Bank.empty(*layout.shape)) for _ in range(4))
        apart = [self._apart(Centroids.of_vectors(self._vectors(one))) for one in priors]
        return np.asarray(np.mean(apart, axis=0))

    def _vectors(self, prior: Prior) -> Matrix:
        layout = self._basis.layout
        return vectors_in(votes_in(prior.signs()[layout.centroids]), layout.width)
