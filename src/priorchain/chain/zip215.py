"""Ed25519 as CometBFT verifies it (ZIP 215). It accepts some signatures that libsodium refuses.

A voter could sign in such a way, and a light client that refused the vote would refuse the block.
"""

import hashlib

from nacl import bindings as sodium
from nacl.exceptions import CryptoError

ORDER = 2**252 + 27742317777372353535851937790883648493
_IDENTITY = (1).to_bytes(32, "little")
_BASE = sodium.crypto_scalarmult_ed25519_base_noclamp((1).to_bytes(32, "little"))


def verifies(public_key: bytes, signature: bytes, message: bytes) -> bool:
    """Whether [8][s]B = [8]R + [8][k]A. R and A may be any points, in any encoding."""
    r, s = signature[:32], int.from_bytes(signature[32:], "little")
    if (len(public_key), len(signature)) != (32, 64) or s >= ORDER:
        return False
    k = int.from_bytes(hashlib.sha512(r + public_key + message).digest(), "little")
    try:
        expected = sodium.crypto_core_ed25519_add(_times_8(r), _times(k, _times_8(public_key)))
    except CryptoError:  # one of them is not on the curve
        return False
    return _times(8 * s, _BASE) == expected


def _times_8(point: bytes) -> bytes:
    """By doubling, since libsodium multiplies only points of prime order. The result is one."""
    for _ in range(3):
        point = sodium.crypto_core_ed25519_add(point, point)
    return point


def _times(scalar: int, point: bytes) -> bytes:
    if point == _IDENTITY or scalar % ORDER == 0:  # libsodium refuses these
        return _IDENTITY
    return sodium.crypto_scalarmult_ed25519_noclamp((scalar % ORDER).to_bytes(32, "little"), point)
