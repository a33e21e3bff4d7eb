"""Encrypted PKCS#8 (RFC 5958): writing it with scrypt, and a limit on what opening one may cost.

`cryptography` opens such files, but writes them only with 2,048 rounds of PBKDF2, and does whatever
work a file asks for.
"""

import base64
import re
from pathlib import Path
from typing import Any

from Cryptodome.Util.asn1 import DerObjectId, DerOctetString, DerSequence

from priorchain_ledger import Reason, Rejected

LABEL = "ENCRYPTED PRIVATE KEY"
# OWASP's setting for 16 MiB. OpenSSL refuses a file that takes 32 MiB.
_COST: Any = {"iteration_count": 2**14, "block_size": 8, "parallelization": 5, "salt_size": 16}
MAX_ROUNDS, MAX_SCRYPT_WORK, MAX_SCRYPT_BYTES = 10_000_000, 2**24, 2**29
_LEAST_ROUNDS = 600_000  # of PBKDF2, by OWASP

_ED25519, _PBES2, _SCRYPT = "1.3.101.112", "1.2.840.113549.1.5.13", "1.3.6.1.4.1.11591.4.11"


def encrypt(seed: bytes, password: bytes) -> bytes:
    """An Ed25519 key as PEM."""
    from Cryptodome.IO import PEM, PKCS8  # its ciphers are slow to load

    key = DerOctetString(seed).encode()
    der = PKCS8.wrap(key, _ED25519, password, "scryptAndAES256-CBC", _COST, key_params=None)
    return f"{PEM.encode(der, LABEL)}\n".encode()


def affordable_der(pem: str, path: Path) -> bytes | None:
    """The encrypted key in a file's text, if any. One that would take too long is refused."""
    if LABEL not in pem:
        return None
    try:
        body = re.findall(f"-----BEGIN {LABEL}-----([^-]*)-----END {LABEL}-----", pem)[0]
        der = base64.b64decode(body)
        excess = _excess(*_derivation(der))
    except (ValueError, TypeError, IndexError) as error:
        raise Rejected(Reason.BAD_FILE, f"{path} is damaged, or is not PKCS#8") from error
    if excess:
        advice = "if it is yours, lower that with `openssl pkcs8 -topk8 -scrypt`"
        raise Rejected(Reason.BAD_FILE, f"opening {path} would take {excess}: {advice}")
    return der


def is_weak(pem: str, path: Path) -> bool:
    """Whether guessing its passphrase is as cheap as for a file of release 0.1."""
    der = affordable_der(pem, path)
    if der is None:
        return False
    name, parameters = _derivation(der)
    return name != _SCRYPT and parameters[1] < _LEAST_ROUNDS


def _derivation(der: bytes) -> tuple[str, list[Any]]:
    """Its identifier and parameters. In every scheme, those start with a salt and a count."""
    name, parameters = _algorithm(_sequence(der)[0])
    return _algorithm(parameters[0]) if name == _PBES2 else (name, parameters)


def _algorithm(der: bytes) -> tuple[str, list[Any]]:
    name, parameters = _sequence(der)
    return DerObjectId().decode(name).value, _sequence(parameters)


def _sequence(der: bytes) -> list[Any]:
    items: Any = DerSequence().decode(der)
    return list(items)


def _excess(name: str, parameters: list[Any]) -> str | None:
    counts = parameters[1 : 4 if name == _SCRYPT else 2]
    if not all(isinstance(count, int) and count > 0 for count in counts):
        raise ValueError("a count is not a positive integer")
    if name != _SCRYPT:
        return f"more than {MAX_ROUNDS:,} rounds" if counts[0] > MAX_ROUNDS else None
    n, r, p = counts
    if 128 * r * (n + p) > MAX_SCRYPT_BYTES:
        return f"more than {MAX_SCRYPT_BYTES // 2**20} MiB for scrypt"
    return f"scrypt with N·r·p above {MAX_SCRYPT_WORK:,}" if n * r * p > MAX_SCRYPT_WORK else None
