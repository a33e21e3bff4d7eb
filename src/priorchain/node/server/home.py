"""The files that make up one node."""

import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

from priorchain.chain.file_model import is_wildcard
from priorchain.chain.keys import Key, node_id, stated_public_key
from priorchain.client import Client, Tls
from priorchain.client.tls import for_own_node
from priorchain.disk.files import read_text, sync, sync_tree, write_durably
from priorchain.disk.pid_lock import PidLock
from priorchain.node.consensus.cometbft import last_vote
from priorchain.node.consensus.cometbft.process import lock_in
from priorchain.node.consensus.signed import Signed
from priorchain.node.server.config import Config
from priorchain_ledger import Fault, Reason, Rejected

# It goes wherever the key is copied, so a key without its record is not taken for an unused one.
_KEY_NOTE = "This key needs its signing record, signed.json.\n"


class NodeHome:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_file = path / "node.toml"
        self.key_file = path / "node.pem"
        self.peer_key_file = path / "peer.pem"
        self.signed_file = path / "signed.json"
        self.genesis_file = path / "genesis.json"
        self.ledger_file = path / "ledger.db"
        self.explorer_file = path / "explorer.db"
        self.log_file = path / "node.log"
        self.snapshots_folder = path / "snapshots"
        self.cometbft_folder = path / "cometbft"
        self.cometbft_data = self.cometbft_folder / "data"
        self.lock = PidLock(path / "node.lock")
        self.cometbft_lock = lock_in(self.cometbft_folder)

    def initialise(self, config: Config) -> Key:
        self.require_no_node()
        if config.tls.certificate:
            self.tls(config).for_server(mutual=config.tls.mutual)  # refuse bad files now
        key = Key.generate()
        # Not encrypted: a node restarts with nobody there to ask.
        write_durably(self.key_file, key.pem(passphrase=None) + _KEY_NOTE.encode())
        Key.generate().save(self.peer_key_file, passphrase=None)
        Signed(node_key=key.public).save(self.signed_file, overwrite=True)
        config.save(self.config_file)
        return key

    def require_no_node(self) -> None:
        if self.key_file.exists() or self.config_file.exists():
            raise Rejected(Reason.ALREADY_EXISTS, f"{self.path} already holds a node")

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

    def peer(self) -> str | None:
        """What other nodes dial to reach this one, on CometBFT. None if it has not been told."""
        config = self.config()
        if is_wildcard(address := config.peer_address or config.peer_listen):
            return None
        return f"{node_id(stated_public_key(self.peer_key_file))}@{address}"

    def pid(self) -> int | None:
        return self.lock.pid()

    def had_signing_record(self) -> bool:
        return _KEY_NOTE in read_text(self.key_file)

    def is_unused(self) -> bool:
        traces = [self.ledger_file, self.cometbft_data]
        return not (self.lock.was_ever_held() or any(map(Path.exists, traces)))

    def require_no_cometbft(self) -> None:
        if self.cometbft_lock.pid():
            raise Fault(f"CometBFT still runs in {self.path}: start the node, and then stop it")

    def replace_data(self, draft: "NodeHome", *, with_cometbft: bool) -> Path | None:
        """Take a draft's ledger, and perhaps its CometBFT stores. Returns where the old went.

        The ledger goes first and returns last: CometBFT can bring one up, but not the reverse.
        """
        old, aside = list(self.path.glob(f"{self.ledger_file.name}*")), None
        if with_cometbft:
            draft.cometbft_data.mkdir(parents=True, exist_ok=True)
            old += filter(Path.exists, [self.cometbft_data])
            # The record of its votes must never go back, or the node signs twice.
            if (votes := last_vote.file_in(self.cometbft_folder)).exists():
                shutil.copy(votes, draft.cometbft_data)
        sync_tree(draft.path)
        if old:
            stamp = time.strftime("replaced-%Y%m%d-%H%M%S-")
            aside = Path(tempfile.mkdtemp(dir=self.path, prefix=stamp))
            for path in old:
                path.rename(aside / path.name)
        if with_cometbft:
            self.cometbft_folder.mkdir(exist_ok=True)
            draft.cometbft_data.rename(self.cometbft_data)
            sync(self.cometbft_folder)
        draft.ledger_file.rename(self.ledger_file)
        sync(self.path)
        return aside
