"""node.toml"""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from priorchain.chain.file_model import Endpoint, FileModel, Peer, Target, is_loopback, is_wildcard
from priorchain.node.api.limits import Limits

MIN_KEPT_BLOCKS = 10


class TlsFiles(FileModel):
    """PEM files. A relative path starts at the node's home."""

    certificate: Path | None = None
    key: Path | None = None
    ca: Path | None = None  # trusted in place of the public authorities
    mutual: bool = False

    @model_validator(mode="after")
    def _check_files(self) -> Self:
        if bool(self.certificate) != bool(self.key):
            raise ValueError("a certificate and its key go together")
        if self.mutual and not (self.certificate and self.ca):
            raise ValueError("mutual TLS needs a certificate, and the ca that signs the clients'")
        return self


class Config(FileModel):
    version: Literal[1] = 1
    listen: Endpoint = "127.0.0.1:7450"
    explorer: Endpoint | None = None
    metrics: Endpoint | None = None
    allow_plaintext: bool = False
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    # If unset, the node is an archive, and deletes nothing.
    keep_blocks: int | None = Field(default=None, ge=MIN_KEPT_BLOCKS, lt=2**62, strict=True)

    # On the embedded engine, every node but the orderer needs this.
    orderer: Target | None = None

    # On CometBFT, which encrypts and authenticates its own connections.
    peer_listen: Endpoint = "127.0.0.1:7451"
    peer_address: Endpoint | None = None  # what other nodes dial, if not `peer_listen`
    peers: tuple[Peer, ...] = ()  # if empty, those in the genesis
    block_interval_ms: int = Field(default=500, ge=10, le=4_000)

    tls: TlsFiles = TlsFiles()
    limits: Limits = Limits()

    @model_validator(mode="after")
    def _check_exposure(self) -> Self:
        if self.tls.certificate or self.allow_plaintext:
            return self
        for name in ("listen", "explorer", "metrics"):
            if (endpoint := getattr(self, name)) and not is_loopback(endpoint):
                raise ValueError(
                    f"{name} is {endpoint}, which other machines can reach: give a TLS certificate "
                    "and key, or allow plaintext (`allow_plaintext = true`, `--allow-plaintext`)"
                )
        return self

    @field_validator("peer_address")
    @classmethod
    def _check_dialable(cls, endpoint: str | None) -> str | None:
        if endpoint and is_wildcard(endpoint):
            raise ValueError(f"other nodes cannot dial {endpoint}: give this machine's address")
        return endpoint

    def url(self, endpoint: str | None, path: str = "") -> str | None:
        return endpoint and f"{'https' if self.tls.certificate else 'http'}://{endpoint}{path}"
