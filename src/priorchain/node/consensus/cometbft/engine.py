"""Runs the application and CometBFT as a pair, and passes it this node's transactions."""

import tempfile
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from priorchain import v1 as pb
from priorchain.chain.errors import Unavailable
from priorchain.chain.genesis import Genesis
from priorchain.chain.transactions import Verified
from priorchain.node.consensus import metrics, problems
from priorchain.node.consensus.cometbft import abci, output, settings
from priorchain.node.consensus.cometbft.application import Application
from priorchain.node.consensus.cometbft.process import Process
from priorchain.node.consensus.cometbft.rpc import Rpc
from priorchain.node.consensus.engine import Engine
from priorchain.node.consensus.mempool import Mempool
from priorchain.node.consensus.presence import ABSENT_AFTER_SECONDS
from priorchain.node.consensus.retention import Retention
from priorchain.node.protocol import Machine
from priorchain_ledger import Address
from priorchain_ledger.records import Absence, Power

_TICK_SECONDS = 0.1
_SYNC_CHECK_SECONDS = 1.0
_REDIAL_SECONDS = 5.0
_BATCH_BYTES = 2 * 2**20


class CometEngine(Engine):
    stall_seconds = 10.0

    def __init__(
        self, machine: Machine, chosen: settings.Settings, retention: Retention | None = None
    ) -> None:
        super().__init__(machine, retention and _outlasting_evidence(retention, machine.genesis))
        self._settings = chosen
        self._mempool = Mempool(machine)
        metrics.watch(self._mempool)
        self._application = Application(machine, self._mempool, self._commit)
        self._lock = threading.Lock()
        self._unsent: deque[bytes] = deque()
        self._wake = threading.Event()
        self._failure: Exception | None = None
        self._is_synced, self._sync_checked_at = False, 0.0
        self._process: Process | None = None
        self._peers, self._peers_height, self._is_answering = 0, 0, False
        # Not in the home, because a socket's path must stay under about 100 bytes.
        self._sockets = tempfile.TemporaryDirectory(prefix="priorchain-")
        self._rpc = Rpc(Path(self._sockets.name, "rpc"))

    def run(self) -> None:
        abci_socket, rpc_socket = (Path(self._sockets.name, name) for name in ("abci", "rpc"))
        settings.write(self._settings, self.genesis, abci_socket=abci_socket, rpc_socket=rpc_socket)
        with self._sockets, abci.listening(abci_socket, self._answer):
            process = self._process = Process(
                self._settings.program, self._settings.folder, self.height
            )
            threading.Thread(target=self._keep_dialling, daemon=True).start()
            try:
                while not (self.stopping.is_set() or self._failure or self.store.damage):
                    self._wake.wait(_TICK_SECONDS)
                    self._wake.clear()
                    self._supervise(process, rpc_socket)
            finally:
                process.stop()
        if self._failure:
            raise self._failure
        self.store.require_sound()

    def _queue(self, verified: list[Verified]) -> list[pb.Sent]:
        self._require_progress()
        with self._lock:
            results = list(map(self._mempool.offer, verified))
            for transaction, sent in zip(verified, results, strict=True):
                if not (sent.reason or sent.duplicate):
                    self._unsent.append(transaction.raw)
        self._wake.set()
        return results

    def present(self) -> set[bytes]:
        """A vote that came late is no absence, so a node must have been silent for a while."""
        with self.store.snapshot() as ledger:
            since = ledger.head().running_time - 1_000 * ABSENT_AFTER_SECONDS
            voters = {entry.public_key for entry in ledger.scan(Power)}
            return voters - {one.public_key for one in ledger.scan(Absence) if one.since < since}

    def backlog(self) -> int:
        with self._lock:
            return len(self._mempool)

    def next_nonce(self, signer: Address) -> int:
        self._require_progress()
        with self._lock:
            return self._machine.next_nonce(signer)

    def knows(self, transaction_id: bytes) -> bool:
        with self._lock:
            return self._machine.knows(transaction_id)

    def light_block(self, height: int) -> pb.LightBlock:
        return pb.LightBlock(cometbft=self._rpc.light_block(height))

    def complete(self, offer: pb.GetSnapshotResponse) -> None:
        self.wait_beyond(offer.height, self.stall_seconds)
        offer.peer = self._settings.own_peer
        for key, priority in self._rpc.priorities(offer.height + 2).items():
            offer.priorities.add(node_key=key, priority=priority)

    def _prune(self, retention: Retention) -> None:
        super()._prune(retention)
        if self._process and self._is_synced:  # or this block may be a replay of an old one
            self._process.trim_log()

    def _lag(self) -> str:
        stalled = super()._lag()
        if self._is_synced and not stalled:
            return ""
        # Its own faults first: they look just like the absence of its peers.
        if ahead := self._ahead_of_clock():
            return f"{ahead}, and CometBFT waits for that time"
        if self._has_said(output.FUTURE_BLOCK):
            cause = "CometBFT refuses blocks that are over 60 s ahead of this machine's clock"
            return problems.WRONG_CLOCK + cause
        if not self._is_synced and self._process and self._process.has_failed_at(self.height):
            return f"{problems.STOPPED}CometBFT has failed and is starting again: the log says why"
        if not stalled:
            return f"{problems.BEHIND}the node is starting, or still catching up with its peers"
        if not self._is_answering:
            return f"{stalled}: this node's CometBFT process is not answering"
        if self._has_said(output.SIGNED_HIGHER):
            return f"{stalled}: this node has signed at a greater height, and cannot vote below it"
        cause = "a third or more of the voting power may be down or out of reach"
        stalled = f"{stalled}: {cause} (connected peers: {self._peers})"
        if self._peers_height <= self.height + 2:
            return stalled
        cause = (
            f"peers have reached block {self._peers_height}, and have not sent {self.height + 1}"
        )
        return f"{problems.BEHIND}{cause}: they may have pruned it. {problems.HOW_TO_SYNC}"

    def _has_said(self, phrase: str) -> bool:
        return self._process is not None and self._process.output.has_said(phrase)

    def _require_progress(self) -> None:
        """Say so at once, before the sender is left in doubt or refused on an old state."""
        self.store.require_sound()
        if problem := self._lag():
            raise Unavailable(problem)

    def _answer(self, request: pb.AbciRequest) -> pb.AbciResponse:
        try:
            with self._lock:
                if self._failure is None:
                    return self._application.answer(request)
        except Exception as error:
            self._failure = self._failure or error
            self._wake.set()
        return pb.AbciResponse(exception=pb.AbciEcho(message=str(self._failure)))

    def _supervise(self, process: Process, rpc_socket: Path) -> None:
        if self.stopping.is_set() or self._failure:
            return
        if process.has_failed():
            self._is_synced = False
            rpc_socket.unlink(missing_ok=True)
            process.restart(self.height)
            with self._lock:  # its copy of the mempool died with it
                self._unsent = deque(self._mempool)
        try:
            if (
                not self._is_synced
                or time.monotonic() > self._sync_checked_at + _SYNC_CHECK_SECONDS
            ):
                self._is_synced = not self._rpc.is_catching_up()
                self._sync_checked_at, self._is_answering = time.monotonic(), True
            self._broadcast()
        except Unavailable:
            self._is_synced = self._is_answering = False

    def _keep_dialling(self) -> None:
        """After two minutes CometBFT would wait ever longer between tries, and then give up."""
        while not self.stopping.wait(_REDIAL_SECONDS):
            with suppress(Unavailable):
                connected = self._rpc.connected_peers()
                self._peers = len(connected)
                peers = self._settings.others
                if missing := [p for p in peers if settings.peer_id(p) not in connected]:
                    self._rpc.dial(missing)
                self._peers_height = self._rpc.peers_height() if super()._lag() else 0

    def _broadcast(self) -> None:
        """From one thread, so that peers hear a key's transactions in the order of their nonces."""
        batch: list[bytes] = []
        room = _BATCH_BYTES
        while self._unsent and room > 0 and len(batch) < settings.MAX_BATCH:
            raw = self._unsent.popleft()
            if raw in self._mempool:
                batch.append(raw)
                room -= len(raw)
        try:
            batch = self._rpc.broadcast(batch) if batch else []
        finally:
            self._unsent.extendleft(reversed(batch))
        if self._unsent and not batch:
            self._wake.set()


def _outlasting_evidence(retention: Retention, genesis: Genesis) -> Retention:
    """CometBFT spares a pruned block's header while evidence may need it, and never comes back."""
    evidence = settings.parameters(genesis).evidence
    blocks = max(retention.blocks, evidence.max_age_num_blocks + 1)
    return Retention(blocks, evidence.max_age_duration.ToMilliseconds() + 1)
