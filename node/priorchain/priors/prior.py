"""A 1-bit prior and its one canonical encoding.

    "PRI" 0x01 | elements | candidates | non-zeros | a scale per element | signs

Numbers are little-endian uint32, and position = element × candidates + candidate. The signs take
whichever form is smaller, sparse on a tie:

    sparse   2 × position + (1 if the sign is −1), with positions increasing
    packed   a bitmap of the +1 positions, then one of the −1 positions, lowest bit first
"""

import struct
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import sha256

MICRO = 1_000_000  # micro-nats in a nat
MAX_SCALE = 8 * MICRO
MAX_PRIOR_BYTES = 512 * 1024

_MAGIC = b"PRI\x01"
_HEADER = struct.Struct("<4sIII")

Positions = NDArray[np.intp]


def largest_size(elements: int, candidates: int) -> int:
    """The most bytes that a prior of this shape can take."""
    return _HEADER.size + 4 * elements + _packed_size(elements * candidates)


@dataclass(frozen=True)
class Prior:
    """Per element: a sign for each candidate token, and one scale in micro-nats.

    Build one with `from_signs` or `decode`, which check it.
    """

    elements: int
    candidates: int
    nonzeros: int
    data: bytes = field(repr=False)

    @classmethod
    def from_signs(cls, signs: ArrayLike, scales: ArrayLike) -> Self:
        """From signs[elements, candidates] in {−1, 0, +1} and integer scales[elements]."""
        signs, scales = np.asarray(signs), np.asarray(scales)
        if signs.ndim != 2 or scales.shape != signs.shape[:1]:
            raise _malformed(f"signs of shape {signs.shape} do not fit scales of {scales.shape}")
        _check_shape(*signs.shape)
        if scales.dtype.kind not in "iu":
            raise _malformed(f"scales must be integer micro-nats, not {scales.dtype}")
        _check_scales(scales)
        plus, minus = signs.ravel() == 1, signs.ravel() == -1
        where = np.flatnonzero(plus | minus)
        if len(where) != np.count_nonzero(signs):
            raise _malformed("every sign must be -1, 0 or +1")
        if _is_sparse(len(where), signs.size):
            body = (2 * where + minus[where]).astype("<u4").tobytes()
        else:
            body = np.packbits([plus, minus], axis=1, bitorder="little").tobytes()
        elements, candidates = signs.shape
        header = _HEADER.pack(_MAGIC, elements, candidates, len(where))
        return cls(elements, candidates, len(where), header + scales.astype("<u4").tobytes() + body)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Accept the canonical encoding and nothing else, so that equal priors have equal ids."""
        if len(data) < _HEADER.size or not data.startswith(_MAGIC):
            raise _malformed("it does not start with the header of a version 1 prior")
        _, elements, candidates, nonzeros = _HEADER.unpack_from(data)
        _check_shape(elements, candidates)
        size = min(largest_size(elements, candidates), _HEADER.size + 4 * (elements + nonzeros))
        if len(data) != size:
            raise _malformed(f"its length is {len(data)} bytes, but its header implies {size}")
        prior = cls(elements, candidates, nonzeros, bytes(data))
        _check_scales(prior.scales)
        if prior.is_sparse:
            prior._check_entries()
        else:
            prior._check_bitmaps()
        return prior

    @property
    def id(self) -> bytes:
        return sha256(self.data)

    @property
    def shape(self) -> tuple[int, int]:
        return self.elements, self.candidates

    @property
    def size(self) -> int:
        return self.elements * self.candidates

    @property
    def is_sparse(self) -> bool:
        return _is_sparse(self.nonzeros, self.size)

    @property
    def scales(self) -> NDArray[np.uint32]:
        return np.frombuffer(self.data, "<u4", count=self.elements, offset=_HEADER.size)

    @property
    def is_empty(self) -> bool:
        """True if it would change no logit."""
        return not any(self.scales[where // self.candidates].any() for where in self.positions())

    def positions(self) -> tuple[Positions, Positions]:
        """Where the sign is +1, and where it is −1."""
        if self.is_sparse:
            entries = self._entries().astype(np.intp)
            negative = entries & 1 == 1
            return entries[~negative] >> 1, entries[negative] >> 1
        plus, minus = np.unpackbits(self._bitmaps(), axis=1, bitorder="little").view(bool)
        return np.flatnonzero(plus), np.flatnonzero(minus)

    def signs(self) -> NDArray[np.int8]:
        signs = np.zeros(self.size, np.int8)
        plus, minus = self.positions()
        signs[plus], signs[minus] = 1, -1
        return signs.reshape(self.shape)

    def _entries(self) -> NDArray[np.uint32]:
        return np.frombuffer(self.data, "<u4", offset=_HEADER.size + 4 * self.elements)

    def _bitmaps(self) -> NDArray[np.uint8]:
        body = np.frombuffer(self.data, np.uint8, offset=_HEADER.size + 4 * self.elements)
        return body.reshape(2, -1)

    def _check_entries(self) -> None:
        where = self._entries() >> 1
        if (where[1:] <= where[:-1]).any():
            raise _malformed("its positions are repeated or out of order")
        if self.nonzeros and where[-1] >= self.size:
            raise _malformed(f"position {where[-1]} is outside its {self.size} positions")

    def _check_bitmaps(self) -> None:
        plus, minus = self._bitmaps()
        if (plus & minus).any():
            raise _malformed("a position is both +1 and -1")
        if int(plus[-1] | minus[-1]) >> (self.size % 8 or 8):
            raise _malformed("a padding bit is set")
        if (found := np.bitwise_count(plus | minus).sum()) != self.nonzeros:
            raise _malformed(f"it has {found} signs, but its header says {self.nonzeros}")


def _packed_size(positions: int) -> int:
    return 2 * ((positions + 7) // 8)


def _is_sparse(nonzeros: int, positions: int) -> bool:
    return 4 * nonzeros <= _packed_size(positions)


def _check_shape(elements: int, candidates: int) -> None:
    # The worst case must fit, since an aggregate can be denser than any of its sources.
    if not (elements and candidates and largest_size(elements, candidates) <= MAX_PRIOR_BYTES):
        raise _malformed(
            f"a shape of {elements} × {candidates} is empty or can exceed {MAX_PRIOR_BYTES} bytes"
        )


def _check_scales(scales: NDArray[np.integer]) -> None:
    for scale in (scales.min(), scales.max()):
        if not 0 <= scale <= MAX_SCALE:
            raise _malformed(f"a scale of {scale} micro-nats is outside 0 to {MAX_SCALE}")


def _malformed(cause: str) -> Rejected:
    return Rejected(Reason.MALFORMED_PRIOR, f"malformed prior: {cause}")
