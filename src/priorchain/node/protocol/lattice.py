"""LtHash16: a hash of a set, to which an element is added or removed in constant time.

Each element expands to 1,024 numbers of 16 bits, and the set's hash is their sum modulo 2^16
(Lewi, Kim, Maykov and Weis, "Securing Update Propagation with Homomorphic Hashing"). An element
that is added 2^16 times vanishes, so a caller must never add one that is already there.
"""

from collections.abc import Iterable
from hashlib import sha256
from itertools import islice

import numpy as np
from nacl.bindings import randombytes_buf_deterministic as chacha20
from numpy.typing import NDArray

_BYTES, _LANE = 2_048, np.dtype("<u2")
_AT_ONCE = 48  # so that they stay in the processor's cache
EMPTY = bytes(_BYTES)


def updated(total: bytes, *, added: Iterable[bytes], removed: Iterable[bytes] = ()) -> bytes:
    return (np.frombuffer(total, _LANE) + _sum(added) - _sum(removed)).astype(_LANE).tobytes()


def _sum(elements: Iterable[bytes]) -> NDArray[np.uint16]:
    total, rest = np.zeros(_BYTES // 2, np.uint16), iter(elements)
    while streams := [chacha20(_BYTES, sha256(e).digest()) for e in islice(rest, _AT_ONCE)]:
        lanes = np.frombuffer(b"".join(streams), _LANE).reshape(len(streams), -1)
        total += lanes.sum(axis=0, dtype=np.uint16)
    return total
