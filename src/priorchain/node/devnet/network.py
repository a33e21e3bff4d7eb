"""Starting, stopping and asking after a devnet's nodes. On the embedded engine, node 0 orders."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Self

from priorchain.chain.file_model import EngineName
from priorchain.chain.genesis import Genesis
from priorchain.chain.keys import Key
from priorchain.chain.signals import NEWEST_VERSION
from priorchain.client import Unavailable
from priorchain.disk.home import home_folder
from priorchain.disk.pid_lock import PidLock, end_holders
from priorchain.node.consensus import problems
from priorchain.node.consensus.cometbft import binary
from priorchain.node.devnet import creation, owners, ports
from priorchain.node.server.home import NodeHome
from priorchain_ledger import PriorchainError, Reason, Rejected

DEFAULT_NODES = 4
_START_SECONDS = 120.0


@dataclass(frozen=True)
class NodeStatus:
    """A stopped node has no pid, and one that does not answer has no height or hash."""

    index: int
    endpoint: str
    pid: int | None
    height: int | None = None
    state_hash: bytes | None = None
    problem: str = ""
    cometbft_pid: int | None = None
    explorer: str | None = None
    metrics: str | None = None
    protocol_version: int | None = None
    earliest_height: int | None = None


class Devnet:
    """Local nodes, kept in a home. As a context manager, it is up inside and down afterwards."""

    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        self.folder = home_folder(home).absolute() / "devnet"

    def __enter__(self) -> Self:
        self.up()
        return self

    def __exit__(self, *exception: object) -> None:
        self.down()

    @property
    def exists(self) -> bool:
        return self.folder.exists()

    @property
    def nodes(self) -> list[NodeHome]:
        self._require()
        folders = (self.folder / f"node{index}" for index in count())
        return [NodeHome(folder) for folder in takewhile(Path.exists, folders)]

    @property
    def engine(self) -> EngineName:
        return Genesis.load(self.nodes[0].genesis_file).engine

    @property
    def chain_id(self) -> str:
        return Genesis.load(self.nodes[0].genesis_file).chain_id

    def faucet(self) -> Key:
        self._require()
        return Key.load(self.folder / creation.FAUCET_FILE)

    def endpoint(self) -> str:
        """The first running node's."""
        return self.endpoints()[0]

    def endpoints(self) -> list[str]:
        """Those of the running nodes."""
        if running := [node.config().listen for node in self.nodes if node.pid()]:
            return running
        raise Unavailable("the devnet is down: start it with `priorchain devnet up`")

    def up(
        self,
        nodes: int | None = None,
        engine: EngineName | None = None,
        *,
        protocol: int | None = None,
        keep_blocks: int | None = None,
    ) -> None:
        """Create the devnet if there is none, and start every node that is not running."""
        if not self.exists:
            if engine == "cometbft":
                binary.cometbft()  # first, so that nothing is left if it cannot be had
            creation.create(
                self.folder,
                nodes or DEFAULT_NODES,
                engine or "embedded",
                protocol=protocol,
                keep_blocks=keep_blocks,
            )
        first = self.nodes[0]
        for wanted, actual, noun in [
            (nodes, len(self.nodes), "nodes"),
            (engine, self.engine, "as its engine"),
            (protocol, Genesis.load(first.genesis_file).protocol_version, "as its first protocol"),
            (keep_blocks, first.config().keep_blocks or "all", "blocks kept"),
        ]:
            if wanted not in (None, actual):
                cause = f"the devnet in {self.folder} has {actual} {noun}, not {wanted}"
                raise Rejected(Reason.ALREADY_EXISTS, f"{cause}: use another --home, or delete it")
        self._start(range(len(self.nodes)))

    def down(self) -> None:
        _stop(self.nodes)

    def start_node(self, index: int) -> None:
        self._node(index)
        self._start([index])

    def add_node(self) -> int:
        """Start one more node, with no stake, from a snapshot. Returns its number."""
        self.endpoints()
        with PidLock(self.folder / "adding.lock").held("another `devnet add-node` is under way"):
            nodes = self.nodes
            creation.add(nodes, next(node for node in nodes if node.pid()))
            self._start([len(nodes)])
        return len(nodes)

    def upgrade(self) -> None:
        """Start every node, and return once all are on the newest protocol."""
        self.up()
        outdated = [node for node in self.nodes if _newest_protocol(node) < NEWEST_VERSION]
        _stop(outdated)  # an earlier release started them, and they would stop at the upgrade
        self.up()
        owners.upgrade(self.nodes, self.faucet())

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
        if self.engine == "cometbft":
            binary.cometbft()
            end_holders([nodes[index].cometbft_lock for index in stopped])  # they hold our ports
        elif 0 in stopped and len(stopped) < len(nodes):
            _require_free(nodes[0].config().listen)  # running followers know no other address
        creation.assign_ports(nodes, stopped)
        processes = {index: _spawn(nodes[index]) for index in stopped}

        synced: set[int] = set()

        def look_after(index: int) -> None:
            node, has_stopped = nodes[index], processes[index].poll() is not None
            problem = _last_line(node.log_file) if has_stopped else _status(index, node).problem
            if problems.HOW_TO_SYNC in problem and index not in synced:  # the others have pruned
                if (source := _furthest(nodes)) is not None and source != index:
                    _stop([node])
                    creation.sync(node, nodes[source])
                    processes[index] = _spawn(node)
                    synced.add(index)
            elif has_stopped:
                raise PriorchainError(f"node {index} stopped: {problem}")

        def wait_for(is_ready: Callable[[NodeStatus], bool]) -> None:
            give_up, waiting = time.monotonic() + _START_SECONDS, list(stopped)
            while waiting := [i for i in waiting if not is_ready(_status(i, nodes[i]))]:
                for index in processes:
                    look_after(index)
                if time.monotonic() > give_up:
                    raise Unavailable(
                        f"node {waiting[0]} did not catch up: see {nodes[waiting[0]].log_file}"
                    )
                time.sleep(0.1)

        try:
            wait_for(lambda status: status.height is not None)
            top = max(_status(index, node).height or 0 for index, node in enumerate(nodes))
            # With others down, there may be too few for any block to come.
            is_whole = all(node.pid() for node in nodes)
            wait_for(
                lambda s: s.height is not None and s.height >= top and not (is_whole and _lags(s))
            )
        except BaseException:
            for process in processes.values():
                process.terminate()
                process.wait()
            raise
        for index in stopped if self.engine == "cometbft" else []:
            with suppress(Unavailable):  # with others down, there may be no block to do it in
                owners.unjail(nodes[index], self.faucet())


def _furthest(nodes: list[NodeHome]) -> int | None:
    heights = {index: _status(index, node).height or 0 for index, node in enumerate(nodes)}
    return max(heights, key=heights.__getitem__) if any(heights.values()) else None


def _newest_protocol(node: NodeHome) -> int:
    with node.client() as client:
        return client.status().newest_protocol


def _lags(status: NodeStatus) -> bool:
    """Waiting does not mend a clock, and the devnet's status shows it."""
    return bool(status.problem) and not status.problem.startswith(problems.WRONG_CLOCK)


def _require_free(orderer: str) -> None:
    if not ports.is_free(orderer):
        cause = f"another program has taken the orderer's address {orderer}"
        raise Unavailable(f"{cause}: run `priorchain devnet down`, then `up`")


def _spawn(node: NodeHome) -> subprocess.Popen[bytes]:
    # -P, so that a folder named like one of our modules is not imported from the user's directory.
    command = [sys.executable, "-P", "-m", "priorchain", "node", "run", "--home", str(node.path)]
    with node.log_file.open("ab") as log:
        return subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )


def _stop(nodes: list[NodeHome]) -> None:
    end_holders([node.lock for node in nodes])
    end_holders([node.cometbft_lock for node in nodes])  # any that outlived a killed node


def _status(index: int, node: NodeHome) -> NodeStatus:
    config = node.config()
    status = NodeStatus(
        index,
        config.listen,
        node.pid(),
        cometbft_pid=node.cometbft_lock.pid(),
        explorer=config.url(config.explorer),
        metrics=config.url(config.metrics, "/metrics"),
    )
    if status.pid:
        with suppress(Unavailable), node.client(timeout=2.0, patience=0.0) as client:
            answer = client.status()
            return replace(
                status,
                height=answer.height,
                state_hash=answer.state_hash,
                problem=answer.problem,
                protocol_version=answer.protocol_version,
                earliest_height=answer.earliest_height,
            )
    return status


def _last_line(log: Path) -> str:
    return log.read_text(errors="replace").strip().rpartition("\n")[2].removeprefix("error: ")
