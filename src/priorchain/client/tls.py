"""Certificates and keys for TLS, checked before gRPC sees them: its own errors name no cause."""

from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import grpc
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from priorchain.disk.files import read_text
from priorchain_ledger import Reason, Rejected

if TYPE_CHECKING:
    from cryptography import x509

_PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class Tls:
    """PEM files. Without `ca`, the public authorities are trusted.

    A client needs `certificate` and `key` only for a node that asks for mutual TLS.
    `server_name` is the name to expect in the node's certificate, if not the endpoint's host.
    """

    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    server_name: str | None = None

    def for_client(self) -> grpc.ChannelCredentials:
        key, certificates = self._identity() if self.certificate or self.key else (None, None)
        return grpc.ssl_channel_credentials(self._authorities(), key, certificates)

    def for_server(self, *, mutual: bool) -> grpc.ServerCredentials:
        authorities = self._authorities()
        return grpc.ssl_server_credentials([self._identity()], authorities, mutual)

    def _authorities(self) -> bytes | None:
        return _pem(_certificates(self.ca)) if self.ca else None

    def _identity(self) -> tuple[bytes, bytes]:
        if not (self.certificate and self.key):
            raise Rejected(Reason.BAD_ARGUMENT, "a TLS certificate and its key go together")
        certificates, text = _certificates(self.certificate), read_text(Path(self.key))
        try:
            key = serialization.load_pem_private_key(text.encode(), password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm) as error:
            cause = f"{self.key} is not an unencrypted PEM private key"
            raise Rejected(Reason.BAD_FILE, cause) from error
        if key.public_key() != certificates[0].public_key():
            raise Rejected(Reason.BAD_FILE, f"{self.key} is not the key of {self.certificate}")
        plain = serialization.NoEncryption()
        return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, plain), _pem(certificates)


def for_own_node(node: Tls) -> Tls | None:
    """How to reach a node that serves with these files, at whatever address it listens on."""
    if node.certificate is None:
        return None
    from cryptography import x509

    own = _certificates(node.certificate)[0]
    names = [e.value for e in own.extensions if isinstance(e.value, x509.SubjectAlternativeName)]
    hosts = (str(n.value) for n in chain(*names) if isinstance(n, x509.DNSName | x509.IPAddress))
    ca = node.certificate if own.issuer == own.subject else node.ca
    return replace(node, ca=ca, server_name=next(hosts, "").replace("*", "any"))


def _certificates(path: Path) -> "list[x509.Certificate]":
    from cryptography import x509  # slow to load, and most commands use no TLS

    text = read_text(Path(path))
    try:
        return x509.load_pem_x509_certificates(text.encode())
    except ValueError as error:
        raise Rejected(Reason.BAD_FILE, f"{path} is not a PEM certificate") from error


def _pem(certificates: "list[x509.Certificate]") -> bytes:
    return b"".join(certificate.public_bytes(_PEM) for certificate in certificates)
