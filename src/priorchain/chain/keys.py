"""Ed25519 keys, and their PKCS#8 files."""

from pathlib import Path
from typing import Self

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from nacl.exceptions import CryptoError
from nacl.signing import VerifyKey

from priorchain.chain import key_encryption
from priorchain.disk.files import write_durably
from priorchain.disk.short_files import read_short_text
from priorchain_ledger import Address, Reason, Rejected
from priorchain_ledger.hashing import sha256

MAX_KEY_FILE_BYTES = 2**16


class Key:
    def __init__(self, private: Ed25519PrivateKey) -> None:
        self._private = private
        self.public = private.public_key().public_bytes_raw()
        self.address = Address.of(self.public)

    @classmethod
    def generate(cls) -> Self:
        return cls(Ed25519PrivateKey.generate())

    @classmethod
    def from_seed(cls, seed: bytes) -> Self:
        return cls(Ed25519PrivateKey.from_private_bytes(seed))

    @classmethod
    def load(cls, path: Path, passphrase: str | None = None) -> Self:
        """Read a PEM file. The passphrase is used only if the file is encrypted."""
        text = read_key_file(path)
        encrypted = key_encryption.affordable_der(text, path)
        try:
            if encrypted:
                private = serialization.load_der_private_key(encrypted, _password(passphrase or ""))
            else:
                private = serialization.load_pem_private_key(text.encode(), None)
        except (ValueError, TypeError, UnsupportedAlgorithm) as error:
            if encrypted:
                cause = f"wrong passphrase for {path}, or the file is damaged"
                raise Rejected(Reason.BAD_PASSPHRASE, cause) from error
            raise Rejected(Reason.BAD_FILE, f"{path} is not a PKCS#8 PEM private key") from error
        if not isinstance(private, Ed25519PrivateKey):
            raise Rejected(Reason.BAD_FILE, f"{path} holds a key that is not Ed25519")
        return cls(private)

    def pem(self, passphrase: str | None) -> bytes:
        """PKCS#8, after a line with the public key so that it can be shown while locked."""
        if passphrase is None:
            pem = self._private.private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.NoEncryption(),
            )
        elif passphrase:
            pem = key_encryption.encrypt(self.seed(), _password(passphrase))
        else:
            raise Rejected(Reason.BAD_PASSPHRASE, "the passphrase must not be empty")
        return f"Public key: {self.public.hex()}\n".encode() + pem

    def save(self, path: Path, passphrase: str | None) -> None:
        write_durably(path, self.pem(passphrase))

    def seed(self) -> bytes:
        return self._private.private_bytes_raw()

    def sign(self, message: bytes) -> bytes:
        return self._private.sign(message)


def node_id(public_key: bytes) -> str:
    """How CometBFT names a key, in evidence and in the addresses of peers."""
    return sha256(public_key)[:20].hex()


def is_encrypted(path: Path) -> bool:
    return key_encryption.LABEL in read_key_file(path)


def read_key_file(path: Path) -> str:
    return read_short_text(path, MAX_KEY_FILE_BYTES)


def _password(passphrase: str) -> bytes:
    # The environment may hold bytes that are not UTF-8.
    return passphrase.encode(errors="surrogateescape")


def stated_public_key(path: Path) -> bytes:
    """The public key on the first line of a file that `Key.save` wrote."""
    first_line = read_key_file(path).partition("\n")[0]
    try:
        return parse_public_key(first_line.removeprefix("Public key: "))
    except Rejected as error:
        cause = f"{path} does not start with its public key: add keys with `priorchain keys import`"
        raise Rejected(Reason.BAD_FILE, cause) from error


def parse_public_key(text: str) -> bytes:
    try:
        return Ed25519PublicKey.from_public_bytes(bytes.fromhex(text)).public_bytes_raw()
    except ValueError as error:
        cause = f"{text!r:.80} is not a public key: expected 64 hexadecimal digits"
        raise Rejected(Reason.BAD_ARGUMENT, cause) from error


def verifies(public_key: bytes, signature: bytes, message: bytes) -> bool:
    """With libsodium: twice as fast as OpenSSL, and it refuses keys for which anyone can sign."""
    try:
        VerifyKey(public_key).verify(message, signature)
    except CryptoError:
        return False
    return True
