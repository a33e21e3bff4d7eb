"""The sum of a schema's accepted aggregates, and its encoding.

    "BNK" 0x01 | elements | candidates | a bitmap of the non-zero positions | their values

The shape is little-endian uint32, the bitmap has its lowest bit first, and values are int64.
"""

import hashlib
import struct
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from priorchain.priors.prior import Prior
from priorchain.priors.voting import MICRO
from priorchain_ledger import Reason, Rejected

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
            is_set = np.unpackbits(bitmap, count=size, bitorder="little").view(bool)
            nonzero = np.frombuffer(data, "<i8", offset=_HEADER.size + len(bitmap))
            if len(nonzero) != (positions := np.count_nonzero(is_set)):
                raise ValueError(f"it has {len(nonzero)} values for {positions} positions")
        except (struct.error, ValueError) as error:
            raise Rejected(Reason.UNDECODABLE, f"malformed bank: {error}") from error
        if positions == size:
            return cls(nonzero.astype(np.int64).reshape(elements, candidates))
        values = np.zeros(size, np.int64)
        values[_selector(is_set, positions)] = nonzero
        return cls(values.reshape(elements, candidates))

    def encode(self) -> bytes:
        return b"".join(self._parts())

    @property
    def id(self) -> bytes:
        digest = hashlib.sha256()
        for part in self._parts():
            digest.update(part)
        return digest.digest()

    def _parts(self) -> list[bytes | memoryview]:
        """The encoding, with no copy of the values of a bank that has no zero."""
        values = np.ascontiguousarray(self.values, "<i8").ravel()
        is_set = values != 0
        if (positions := np.count_nonzero(is_set)) < len(values):
            values = values[_selector(is_set, positions)]
        bitmap = np.packbits(is_set, bitorder="little")
        return [_HEADER.pack(_MAGIC, *self.values.shape), bitmap.data, values.data]

    def plus(self, aggregate: Prior, quarters: int) -> "Bank":
        """Add an aggregate at a strength of `quarters` / 4. Each scale is rounded down."""
        scales = aggregate.scales.astype(np.int64) * quarters // 4
        values = aggregate.signs() * scales[:, None]
        values += self.values
        return Bank(values)

    def most_moved(self, count: int) -> list[tuple[int, float]]:
        """The columns of the candidates that it moves most, with each one's length in nats."""
        # Not `linalg.norm`, which would make two copies of the bank.
        lengths = np.sqrt(np.einsum("ec,ec->c", self.values, self.values, dtype=float)) / MICRO
        order = (-lengths).argsort(kind="stable")[:count]
        return [(int(column), float(lengths[column])) for column in order if lengths[column]]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bank) and np.array_equal(self.values, other.values)


def declared_shape(data: bytes) -> tuple[int, ...]:
    """What an encoding says, before any memory is spent on it. It is empty if that is cut short."""
    return _HEADER.unpack_from(data)[1:] if len(data) >= _HEADER.size else ()


def encode_empty(elements: int, candidates: int) -> bytes:
    """`Bank.empty(...).encode()`, without its eight bytes for each position."""
    return _HEADER.pack(_MAGIC, elements, candidates) + bytes((elements * candidates + 7) // 8)


def _selector(is_set: NDArray[np.bool], count: int | np.intp) -> NDArray[Any]:
    """NumPy copies a mask's long runs quickly, and is quicker with indices when runs are short."""
    return is_set if 20 * count > 19 * len(is_set) else np.flatnonzero(is_set)
