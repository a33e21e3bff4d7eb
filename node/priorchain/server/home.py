"""The files that make up one node, and the lock that lets only one process run it."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated, Literal

from pydantic import AfterValidator

from priorchain.chain.documents import Document
from priorchain.chain.keys import Key
from priorchain_ledger import Fault, Reason, Rejected


def check_endpoint(text: str) -> str:
    host, _, port = text.rpartition(":")
    if not (host and port.isascii() and port.isdigit() and 0 < int(port) < 65536):
        raise Rejected(Reason.BAD_ARGUMENT, f"{text!r} is not HOST:PORT, such as 127.0.0.1:7450")
    return text


Endpoint = Annotated[str, AfterValidator(check_endpoint)]


class Config(Document):
    version: Literal[1] = 1
    listen: Endpoint = "127.0.0.1:7450"
    orderer: Endpoint | None = None  # every node but the orderer needs it


class NodeHome:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_file = path / "node.toml"
        self.key_file = path / "node.pem"
        self.genesis_file = path / "genesis.json"
        self.ledger_file = path / "ledger.db"
        self.log_file = path / "node.log"
        self._lock_file = path / "node.lock"

    def initialise(self, config: Config) -> Key:
        if self.key_file.exists() or self.config_file.exists():
            raise Rejected(Reason.ALREADY_EXISTS, f"{self.path} already holds a node")
        key = Key.generate()
        key.save(self.key_file, passphrase=None)  # a node restarts with nobody there to ask
        config.save(self.config_file)
        return key

    def config(self) -> Config:
        return Config.load(self.config_file)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._lock_file.open("a+") as file:
            for _ in range(20):  # `pid` holds the lock for an instant
                if _try_lock(file, fcntl.LOCK_EX):
                    break
                time.sleep(0.05)
            else:
                raise Fault(f"a node is already running in {self.path}")
            file.truncate(0)
            print(os.getpid(), file=file, flush=True)
            yield

    def pid(self) -> int | None:
        """The running node's. The lock dies with its process, so a stale pid is never returned."""
        if not self._lock_file.exists():
            return None
        with self._lock_file.open() as file:
            return None if _try_lock(file, fcntl.LOCK_SH) else int(file.read() or 0) or None


def _try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
