"""What the kinds' examiners share: the priors of earlier rounds, and a ballot's checks."""

import hashlib
from collections import deque
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from priorchain.priors import Prior
from priorchain.priors.pay import CHECKS, MAX_CHECK

Vector = NDArray[np.float32]

_POSITIONS, _PRIORS = 65_536, 256  # that are remembered


class EarlierPriors:
    """Each is kept at some positions only. They are secret, so nobody can disguise just those."""

    def __init__(self, size: int, read: Callable[[Prior], NDArray[np.number]]) -> None:
        """`read` gives the `size` numbers by which a prior is known, each −1, 0 or 1."""
        self._read = read
        self._positions = np.sort(np.random.default_rng().permutation(size)[:_POSITIONS])
        self._kept = deque[tuple[str, NDArray[np.int8]]](maxlen=_PRIORS)

    def add(self, priors: Mapping[str, Prior], aggregate: Prior | None) -> None:
        """An aggregate has no author."""
        for author, prior in [*priors.items(), *([("", aggregate)] if aggregate else [])]:
            self._kept.append((author, self.of(prior).astype(np.int8)))

    def of(self, prior: Prior) -> Vector:
        return self.sampled(self._read(prior))

    def sampled(self, values: NDArray[np.number]) -> Vector:
        return values.ravel()[self._positions].astype(np.float32)

    @property
    def authors(self) -> list[str]:
        return [author for author, _ in self._kept]

    def rows(self) -> Vector:
        """[priors, positions], oldest first, each of length 1."""
        kept = np.array([values for _, values in self._kept], np.float32)
        return unit(kept.reshape(len(self._kept), len(self._positions)))


def unit(vectors: Vector) -> Vector:
    """Against such a vector, random signs score 0 with a standard deviation of at most 1."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30))


def checks_of(measured: NDArray[np.floating], round: int) -> list[int]:
    """A count sketch of something public. It is drawn anew in each round, so no old one helps."""
    stream = hashlib.shake_256(b"priorchain checks/1 %d" % round).digest(measured.size)
    drawn = np.frombuffer(stream, np.uint8)
    signed = np.where(drawn < 128, 1.0, -1.0) * np.nan_to_num(measured.ravel())
    sums = np.bincount(drawn % CHECKS, signed, minlength=CHECKS)
    return list(map(int, np.rint(MAX_CHECK * sums / max(abs(sums).max(), 1e-30))))
