"""The files that make up one node."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from priorchain.chain.documents import Document, Endpoint, Peer
from priorchain.chain.keys import Key, node_id, stated_public_key
from priorchain.chain.pid_lock import PidLock
from priorchain.consensus.cometbft.process import lock_in
from priorchain_ledger import Reason, Rejected


class Config(Document):
    version: Literal[1] = 1
    listen: Endpoint = "127.0.0.1:7450"

    # On the embedded engine, every node but the orderer needs this.
    orderer: Endpoint | None = None

    # On CometBFT.
    peer_listen: Endpoint = "127.0.0.1:7451"
    peers: tuple[Peer, ...] = ()  # if empty, those in the genesis
    block_interval_ms: int = Field(default=500, ge=10, le=4_000)


class NodeHome:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_file = path / "node.toml"
        self.key_file = path / "node.pem"
        self.peer_key_file = path / "peer.pem"
        self.genesis_file = path / "genesis.json"
        self.ledger_file = path / "ledger.db"
        self.log_file = path / "node.log"
        self.cometbft_folder = path / "cometbft"
        self.lock = PidLock(path / "node.lock")
        self.cometbft_lock = lock_in(self.cometbft_folder)

    def initialise(self, config: Config) -> Key:
        if self.key_file.exists() or self.config_file.exists():
            raise Rejected(Reason.ALREADY_EXISTS, f"{self.path} already holds a node")
        key = Key.generate()
        # Not encrypted: a node restarts with nobody there to ask.
        key.save(self.key_file, passphrase=None)
        Key.generate().save(self.peer_key_file, passphrase=None)
        config.save(self.config_file)
        return key

    def config(self) -> Config:
        if not self.config_file.exists():
            cause = f"there is no node in {self.path}: run `priorchain node init`"
            raise Rejected(Reason.NOT_FOUND, cause)
        return Config.load(self.config_file)

    def peer(self) -> str:
        """What other nodes dial to reach this one, on CometBFT."""
        return f"{node_id(stated_public_key(self.peer_key_file))}@{self.config().peer_listen}"

    def pid(self) -> int | None:
        return self.lock.pid()
