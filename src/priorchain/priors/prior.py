"""A 1-bit prior and its one canonical encoding.

    "PRI" 0x01 | elements | candidates | non-zeros | a scale per element | signs

Numbers are little-endian uint32, and position = element × candidates + candidate. The signs take
whichever form is smaller, sparse on a tie:

    sparse   2 × position + (1 if the sign is −1), with positions increasing
    packed   a bitmap of the +1 positions, then one of the −1 positions, lowest bit first
"""

import struct
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from priorchain.priors.voting import MICRO
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import sha256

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

    Build one with `decode` or a `from_` method, which check it.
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
        plus, minus = signs.ravel() == 1, signs.ravel() == -1
        if np.count_nonzero(plus | minus) != np.count_nonzero(signs):
            raise _malformed("every sign must be -1, 0 or +1")
        return cls.from_bitmaps(
            np.packbits([plus, minus], axis=1, bitorder="little"), scales, signs.shape[1]
        )

    @classmethod
    def from_bitmaps(
        cls, bitmaps: NDArray[np.uint8], scales: NDArray[np.integer], candidates: int
    ) -> Self:
        nonzeros = int(np.bitwise_count(bitmaps).sum())
        if not _is_sparse(nonzeros, len(scales) * candidates):
            return cls._assemble(bitmaps.tobytes(), nonzeros, scales, candidates)
        used = np.flatnonzero(bitmaps[0] | bitmaps[1] != 0)
        # [bytes, bits, sides], so that an index into it is an entry within its byte.
        bits = np.unpackbits(bitmaps[:, used].T[:, None, :], axis=1, bitorder="little")
        byte, entry = np.nonzero(bits.reshape(len(used), 16))
        return cls._assemble(
            (16 * used[byte] + entry).astype("<u4").tobytes(), nonzeros, scales, candidates
        )

    @classmethod
    def from_entries(
        cls, entries: NDArray[np.integer], scales: NDArray[np.integer], candidates: int
    ) -> Self:
        size = len(scales) * candidates
        if _is_sparse(len(entries), size):
            return cls._assemble(entries.astype("<u4").tobytes(), len(entries), scales, candidates)
        return cls.from_bitmaps(_scatter(entries, _packed_size(size) // 2), scales, candidates)

    @classmethod
    def _assemble(
        cls, body: bytes, nonzeros: int, scales: NDArray[np.integer], candidates: int
    ) -> Self:
        _check_shape(len(scales), candidates)
        if scales.dtype.kind not in "iu":
            raise _malformed(f"scales must be integer micro-nats, not {scales.dtype}")
        _check_scales(scales)
        header = _HEADER.pack(_MAGIC, len(scales), candidates, nonzeros)
        return cls.decode(header + scales.astype("<u4").tobytes() + body)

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

    @cached_property
    def is_sparse(self) -> bool:
        return _is_sparse(self.nonzeros, self.size)

    @property
    def scales(self) -> NDArray[np.uint32]:
        return np.frombuffer(self.data, "<u4", count=self.elements, offset=_HEADER.size)

    @property
    def is_empty(self) -> bool:
        """True if it would change no logit."""
        return not self.scales[self.signs().any(axis=1)].any()

    def positions(self) -> tuple[Positions, Positions]:
        """Where the sign is +1, and where it is −1."""
        if self.is_sparse:
            entries = self.entries().astype(np.intp)
            negative = entries & 1 == 1
            return entries[~negative] >> 1, entries[negative] >> 1
        plus, minus = np.unpackbits(self.bitmaps(), axis=1, bitorder="little").view(bool)
        return np.flatnonzero(plus), np.flatnonzero(minus)

    def signs(self) -> NDArray[np.int8]:
        if not self.is_sparse:
            bits = np.unpackbits(self.bitmaps(), axis=1, count=self.size, bitorder="little")
            sides = bits.view(np.int8).reshape(2, *self.shape)
            return np.asarray(sides[0] - sides[1])
        signs = np.zeros(self.size, np.int8)
        plus, minus = self.positions()
        signs[plus], signs[minus] = 1, -1
        return signs.reshape(self.shape)

    def entries(self) -> NDArray[np.uint32]:
        """The sparse form. Only a sparse prior has one."""
        return np.frombuffer(self.data, "<u4", offset=_HEADER.size + 4 * self.elements)

    def bitmaps(self, start: int = 0, stop: int | None = None) -> NDArray[np.uint8]:
        """The packed form as [2, bytes], between two byte offsets. Either kind of prior has one."""
        length = _packed_size(self.size) // 2
        if not self.is_sparse:
            offset = _HEADER.size + 4 * self.elements
            return np.ndarray((2, length), np.uint8, self.data, offset)[:, start:stop]
        stop, entries = length if stop is None else min(stop, length), self.entries()
        first, last = entries.searchsorted(np.array([16 * start, 16 * stop], np.uint32))
        return _scatter(entries[first:last] - 16 * start, stop - start)

    def _check_entries(self) -> None:
        where = self.entries() >> 1
        if (where[1:] <= where[:-1]).any():
            raise _malformed("its positions are repeated or out of order")
        if self.nonzeros and where[-1] >= self.size:
            raise _malformed(f"position {where[-1]} is outside its {self.size} positions")

    def _check_bitmaps(self) -> None:
        plus, minus = self.bitmaps()
        if (plus & minus).any():
            raise _malformed("a position is both +1 and -1")
        if int(plus[-1] | minus[-1]) >> (self.size % 8 or 8):
            raise _malformed("a padding bit is set")
        if (found := np.bitwise_count(plus | minus).sum()) != self.nonzeros:
            raise _malformed(f"it has {found} signs, but its header says {self.nonzeros}")


def _scatter(entries: NDArray[np.integer], length: int) -> NDArray[np.uint8]:
    bitmaps = np.zeros(2 * length, np.uint8)
    bits = np.left_shift(1, entries >> 1 & 7).astype(np.uint8)
    np.add.at(bitmaps, (entries & 1) * length + (entries >> 4), bits)
    return bitmaps.reshape(2, length)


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
