"""The files that make up one node."""

from pathlib import Path
from typing import Any

from priorchain.chain.keys import Key, node_id, stated_public_key
from priorchain.client import Client, Tls
from priorchain.client.tls import for_own_node
from priorchain.consensus.cometbft.process import lock_in
from priorchain.disk.pid_lock import PidLock
from priorchain.server.config import Config
from priorchain_ledger import Reason, Rejected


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
        if config.tls.certificate:
            self.tls(config).for_server(mutual=config.tls.mutual)  # refuse bad files now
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

    def tls(self, config: Config) -> Tls:
        files = (config.tls.ca, config.tls.certificate, config.tls.key)
        ca, certificate, key = (file and self.path / file.expanduser() for file in files)
        return Tls(ca, certificate, key)

    def client(self, **options: Any) -> Client:
        """A client of this node, which shows the node's own certificate if it must."""
        config = self.config()
        return Client(config.listen, tls=for_own_node(self.tls(config)), **options)

    def peer(self) -> str:
        """What other nodes dial to reach this one, on CometBFT."""
        return f"{node_id(stated_public_key(self.peer_key_file))}@{self.config().peer_listen}"

    def pid(self) -> int | None:
        return self.lock.pid()
