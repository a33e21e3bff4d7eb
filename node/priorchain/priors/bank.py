"""The sum of a schema's accepted aggregates, and its encoding.

    "BNK" 0x01 | elements | candidates | a bitmap of the non-zero positions | their values

The shape is little-endian uint32, the bitmap has its lowest bit first, and values are int64.
"""

import struct
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from priorchain.priors.prior import Prior
from priorchain.priors.voting import MICRO
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import sha256

_MAGIC = b"BNK\x01"
_HEADER = struct.Struct("<4sII")


@dataclass(frozen=True, eq=False)
class Bank:
    """Decode with `logits[candidates] += features(hidden) @ values / 1e6`."""

    values: NDArray[np.int64]  # [elements, candidates], in micro-nats

    @classmethod
    def empty(cls, elements: int, candidates: int) -> Self:
        return cls(np.zeros((elements, candidates), np.int64))

    @classmethod
    def decode(cls, data: bytes) -> Self:
        try:
            magic, elements, candidates = _HEADER.unpack_from(data)
            if magic != _MAGIC:
                raise ValueError("it does not start with the header of a version 1 bank")
            size = elements * candidates
            bitmap = np.frombuffer(data, np.uint8, count=(size + 7) // 8, offset=_HEADER.size)
            where = np.flatnonzero(np.unpackbits(bitmap, count=size, bitorder="little"))
            nonzero = np.frombuffer(data, "<i8", offset=_HEADER.size + len(bitmap))
            if len(nonzero) != len(where):
                raise ValueError(f"it has {len(nonzero)} values for {len(where)} positions")
        except (struct.error, ValueError) as error:
            raise Rejected(Reason.UNDECODABLE, f"malformed bank: {error}") from error
        bank = cls.empty(elements, candidates)
        bank.values.flat[where] = nonzero
        return bank

    def encode(self) -> bytes:
        nonzero = self.values != 0
        bitmap = np.packbits(nonzero, bitorder="little").tobytes()
        values = self.values[nonzero].astype("<i8").tobytes()
        return b"".join([_HEADER.pack(_MAGIC, *self.values.shape), bitmap, values])

    @property
    def id(self) -> bytes:
        return sha256(self.encode())

    def plus(self, aggregate: Prior, quarters: int) -> "Bank":
        """Add an aggregate at a strength of `quarters` / 4. Each scale is rounded down."""
        scales = aggregate.scales.astype(np.int64) * quarters // 4
        return Bank(self.values + aggregate.signs() * scales[:, None])

    def most_moved(self, count: int) -> list[tuple[int, float]]:
        """The columns of the candidates that it moves most, with each one's length in nats."""
        lengths = np.linalg.norm(self.values / MICRO, axis=0)
        order = (-lengths).argsort(kind="stable")[:count]
        return [(int(column), float(lengths[column])) for column in order if lengths[column]]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bank) and np.array_equal(self.values, other.values)
