"""What a member knows of its own records: stored releases with privacy, and everything without."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from priorchain.member.corpus import Corpus
from priorchain.member.kinds.classifier.basis import Basis
from priorchain.member.kinds.classifier.centroids import Centroids
from priorchain.member.models.encoder import Encoder
from priorchain.member.privacy.label_sums import LabelledUnits, Release
from priorchain.member.privacy.releases import Releases
from priorchain.member.progress import Progress

Batch = tuple[NDArray[np.float32], NDArray[np.int64]]  # features, and their labels


class Knowledge(ABC):
    basis: Basis

    @abstractmethod
    def releases(self) -> list[Release]: ...

    def batches(self) -> Iterator[Batch]:
        """None, with privacy."""
        return iter(())

    def centroids(self) -> Centroids:
        layout = self.basis.layout
        return Centroids.of_releases(self.releases(), layout.labels, layout.features)

    def id(self) -> str:
        """It changes only with what would be published."""
        centroids = self.centroids()
        return hashlib.sha256(centroids.means.round(3).tobytes()).hexdigest()


class Given(Knowledge):
    """For a simulation."""

    def __init__(self, basis: Basis, releases: list[Release]) -> None:
        self.basis, self._releases = basis, releases

    def releases(self) -> list[Release]:
        return self._releases


class FromRecords(Knowledge):
    def __init__(self, basis: Basis, encoder: Encoder, progress: Progress) -> None:
        self.basis, self._progress = basis, progress
        self._featurise = partial(basis.features, encoder)

    @abstractmethod
    def read(self, text: Corpus, *, is_start: bool = False) -> int:
        """Take up these records in place of the last, and count them."""

    def _units(self, text: Corpus, *, is_start: bool) -> LabelledUnits:
        with self._progress("Reading the records", text.size) as advance:
            return LabelledUnits(self.basis.labels.numbered(text, advance, is_start=is_start))


class PrivateKnowledge(FromRecords):
    def __init__(
        self, basis: Basis, encoder: Encoder, progress: Progress, stored: Releases
    ) -> None:
        super().__init__(basis, encoder, progress)
        self._stored = stored

    def read(self, text: Corpus, *, is_start: bool = False) -> int:
        self._stored.forget_waiting()  # an erasure holds, even if the reading fails
        units = self._units(text, is_start=is_start)
        records = units.records
        self._stored.take_up(units, self._featurise, self._progress, is_start=is_start)
        return records

    def releases(self) -> list[Release]:
        return self._stored.current()


class ExactKnowledge(FromRecords):
    def read(self, text: Corpus, *, is_start: bool = False) -> int:
        self._use(LabelledUnits([]))  # an erasure holds, even if the reading fails
        units = self._units(text, is_start=is_start)
        units.encode(self._featurise, self._progress)
        self._use(units)
        return units.records

    def releases(self) -> list[Release]:
        return [self._exact]

    def batches(self) -> Iterator[Batch]:
        return self._own.batches()

    def _use(self, units: LabelledUnits) -> None:
        layout = self.basis.layout
        sums = units.exact_sums(len(layout.labels), layout.features)
        self._own, self._exact = units, Release(layout.labels, sums, deviation=0)
