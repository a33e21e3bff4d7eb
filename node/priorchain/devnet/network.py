"""Starting, stopping and asking after a devnet's nodes. Node 0 orders the blocks."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

from priorchain.chain.keys import Key
from priorchain.client import Client, Unavailable
from priorchain.devnet import creation
from priorchain.server.home import NodeHome
from priorchain_ledger import PriorchainError, Reason, Rejected

DEFAULT_NODES = 4
_START_SECONDS = 120.0
_STOP_SECONDS = 10.0


@dataclass(frozen=True)
class NodeStatus:
    """A stopped node has no pid, and one that does not answer has no height or hash."""

    index: int
    endpoint: str
    pid: int | None
    height: int | None = None
    state_hash: bytes | None = None


class Devnet:
    def __init__(self, home: Path) -> None:
        self.folder = home.absolute() / "devnet"

    @property
    def exists(self) -> bool:
        return self.folder.exists()

    @property
    def nodes(self) -> list[NodeHome]:
        self._require()
        folders = (self.folder / f"node{index}" for index in count())
        return [NodeHome(folder) for folder in takewhile(Path.exists, folders)]

    def faucet(self) -> Key:
        self._require()
        return Key.load(self.folder / creation.FAUCET_FILE)

    def endpoint(self) -> str:
        """The first running node's."""
        for node in self.nodes:
            if node.pid():
                return node.config().listen
        raise Unavailable("the devnet is down: start it with `priorchain devnet up`")

    def up(self, nodes: int | None = None) -> None:
        """Create the devnet if there is none, and start every node that is not running."""
        if not self.exists:
            creation.create(self.folder, nodes or DEFAULT_NODES)
        if nodes not in (None, len(self.nodes)):
            cause = f"the devnet in {self.folder} has {len(self.nodes)} nodes, not {nodes}"
            raise Rejected(Reason.ALREADY_EXISTS, f"{cause}: use another --home, or delete it")
        self._start(range(len(self.nodes)))

    def down(self) -> None:
        _stop(self.nodes)

    def start_node(self, index: int) -> None:
        self._node(index)
        self._start([index])

    def stop_node(self, index: int) -> None:
        _stop([self._node(index)])

    def status(self) -> list[NodeStatus]:
        """Nodes are asked in turn, so ask again briefly if a block landed in between."""
        give_up = time.monotonic() + 1.0
        while True:
            statuses = [_status(index, node) for index, node in enumerate(self.nodes)]
            if len({s.height for s in statuses} - {None}) <= 1 or time.monotonic() > give_up:
                return statuses
            time.sleep(0.05)

    def _require(self) -> None:
        if not self.exists:
            cause = f"there is no devnet in {self.folder.parent}"
            raise Rejected(Reason.NOT_FOUND, f"{cause}: start one with `priorchain devnet up`")

    def _node(self, index: int) -> NodeHome:
        nodes = self.nodes
        if not 0 <= index < len(nodes):
            raise Rejected(
                Reason.NOT_FOUND, f"there is no node {index}: they are 0 to {len(nodes) - 1}"
            )
        return nodes[index]

    def _start(self, indices: Iterable[int]) -> None:
        nodes = self.nodes
        stopped = [index for index in indices if not nodes[index].pid()]
        self._replace_taken_ports(stopped)
        processes = {index: _spawn(nodes[index]) for index in stopped}

        def heights() -> list[int]:
            for index, process in processes.items():
                if process.poll() is not None:
                    raise PriorchainError(
                        f"node {index} stopped: {_last_line(nodes[index].log_file)}"
                    )
            statuses = [_status(index, nodes[index]) for index in stopped]
            return [-1 if status.height is None else status.height for status in statuses]

        def reach(height: int) -> None:
            if not _wait_until(lambda: all(h >= height for h in heights()), _START_SECONDS):
                raise Unavailable(f"the nodes did not catch up: see node.log under {self.folder}")

        try:
            reach(0)
            reach(max(_status(index, node).height or 0 for index, node in enumerate(nodes)))
        except BaseException:
            for process in processes.values():
                process.kill()
                process.wait()
            raise

    def _replace_taken_ports(self, stopped: list[int]) -> None:
        nodes = self.nodes
        endpoints = [node.config().listen for node in nodes]
        taken = [index for index in stopped if not creation.is_free(endpoints[index])]
        if 0 in taken and len(stopped) < len(nodes):
            cause = f"another program has taken the orderer's address {endpoints[0]}"
            raise Unavailable(f"{cause}: run `priorchain devnet down`, then `up`")
        for index in taken:
            endpoints[index] = creation.free_endpoint(avoid=endpoints)
        for index in stopped if taken else []:
            creation.configure(nodes[index], endpoints[index], orderer=endpoints[0])


def _spawn(node: NodeHome) -> subprocess.Popen[bytes]:
    # -P, so that a folder named like one of our modules is not imported from the user's directory.
    command = [sys.executable, "-P", "-m", "priorchain", "node", "run", "--home", str(node.path)]
    with node.log_file.open("ab") as log:
        return subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )


def _stop(nodes: list[NodeHome]) -> None:
    for how in (signal.SIGTERM, signal.SIGKILL):
        for pid in filter(None, (node.pid() for node in nodes)):
            with suppress(ProcessLookupError):
                os.kill(pid, how)
        if _wait_until(lambda: not any(node.pid() for node in nodes), _STOP_SECONDS):
            return
    raise PriorchainError("a node did not stop, even when killed")


def _status(index: int, node: NodeHome) -> NodeStatus:
    endpoint, pid = node.config().listen, node.pid()
    if pid:
        with suppress(Unavailable), Client(endpoint, timeout=2.0, patience=0.0) as client:
            status = client.status()
            return NodeStatus(index, endpoint, pid, status.height, status.state_hash)
    return NodeStatus(index, endpoint, pid)


def _wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    give_up = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > give_up:
            return False
        time.sleep(0.05)
    return True


def _last_line(log: Path) -> str:
    return log.read_text(errors="replace").strip().rpartition("\n")[2].removeprefix("error: ")
