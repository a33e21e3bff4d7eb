"""A validator of a classifier. It checks each prior against its own centroids, which costs nothing.

Many pairs of members share no label, so a prior cannot be asked to show a gain. It passes unless
there is evidence against it, beyond the noise on both sides. All that pass get the same quality: if
one weighed more than another, its abstentions would outvote the other's labels.
"""

import logging

import numpy as np
from numpy.typing import NDArray

from priorchain.member.kinds.classifier.centroids import Centroids
from priorchain.member.kinds.classifier.evidence import Comparison, swaps_names
from priorchain.member.kinds.classifier.head import head_of
from priorchain.member.kinds.classifier.knowledge import Knowledge
from priorchain.member.kinds.classifier.votes import vectors_in, votes_in
from priorchain.priors import MICRO, Bank, Prior, Rules
from priorchain.priors.voting import STRENGTHS

log = logging.getLogger(__name__)

RULES = Rules(min_quality=501, min_gain=100)
PASSES, FAILS, HARMS = 50, 0, -40_000  # qualities of 501, 500 and 166, which burns the bond
_DEVIATIONS = 5  # by which a prior must differ from random signs
_WHOLE = 4  # quarters: the only strength that is voted for


class Judge:
    def __init__(self, knowledge: Knowledge, min_gain: int) -> None:
        self._knowledge, self._basis, self._min_gain = knowledge, knowledge.basis, min_gain
        self._warned: set[int] = set()

    def score(self, bank: Bank, priors: list[Prior]) -> list[int]:
        own = self._knowledge.centroids()
        read = [self._read(prior.signs()) for prior in priors]
        sound = [vectors for vectors, form in read if form > _DEVIATIONS]
        pooled = np.sum(sound, axis=0)
        return [self._verdict(own, vectors, form, pooled - vectors) for vectors, form in read]

    def appraise(self, bank: Bank, aggregate: Prior) -> list[int]:
        """A vote, and no measurement: the least gain that the schema accepts, or none."""
        after = bank.plus(aggregate, _WHOLE)
        vectors, _ = self._read(after.values)
        seen = Comparison(self._knowledge.centroids(), Centroids.of_vectors(vectors))
        self._warn_of(seen.stolen())
        # Its own loss may rise a little, as the head learns the labels that only others have.
        is_welcome = not seen.is_inverted() and self._loss(after) <= 1.5 * self._loss(bank) + 0.25
        return [self._min_gain * (is_welcome and quarters == _WHOLE) for quarters in STRENGTHS]

    def _verdict(
        self, own: Centroids, vectors: NDArray[np.float64], form: float, others: NDArray[np.float64]
    ) -> int:
        if form <= _DEVIATIONS:
            return HARMS if form < -_DEVIATIONS else FAILS
        theirs = Centroids.of_vectors(vectors)
        seen = Comparison(own, theirs)
        if seen.is_inverted():
            return HARMS
        is_wrong = (
            seen.is_unrelated()
            or seen.is_mislabelled(Centroids.of_vectors(others))
            or swaps_names(theirs, self._basis.anchors.astype(float))
        )
        return FAILS if is_wrong else PASSES

    def _read(self, values: NDArray[np.number]) -> tuple[NDArray[np.float64], float]:
        """The centroids' vectors, and their form: the sum of their last numbers, in deviations.

        That is about 0 for random signs, and far below it for inverted ones.
        """
        layout = self._basis.layout
        votes = votes_in(values[layout.centroids])
        vectors = vectors_in(votes, layout.width)
        variance = float(np.square(votes).mean(axis=1).sum()) / votes.shape[1]
        return vectors, float(vectors[:, -1].sum()) / max(np.sqrt(variance), 1e-12)

    def _loss(self, bank: Bank) -> float:
        """0 with privacy, since it has no records then."""
        if not self._basis.layout.is_refined:
            return 0.0
        head, total, count = head_of(self._basis, bank.values / MICRO), 0.0, 0
        for features, labels in self._knowledge.batches():
            total -= float(np.log(head(features)[np.arange(len(labels)), labels] + 1e-6).sum())
            count += len(labels)
        return total / max(count, 1)

    def _warn_of(self, stolen: list[int]) -> None:
        if names := [self._basis.layout.labels[at] for at in stolen if at not in self._warned]:
            log.warning(
                "warning: the others mean something else than your records do by %s: see "
                "`priorchain eval`",
                ", ".join(map(repr, names[:10])),
            )
        self._warned.update(stolen)
