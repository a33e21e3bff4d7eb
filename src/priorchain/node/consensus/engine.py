"""What the API needs from an engine."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from priorchain import v1 as pb
from priorchain.chain import transactions
from priorchain.chain.errors import Unavailable
from priorchain.chain.light import MAX_CLOCK_DRIFT_MS
from priorchain.chain.transactions import Verified
from priorchain.node.consensus import clock, metrics, problems
from priorchain.node.consensus.mempool import refused
from priorchain.node.consensus.retention import Retention
from priorchain.node.protocol import Machine, pruning
from priorchain_ledger import Address, Reason, Rejected

log = logging.getLogger(__name__)

_BLOCKS_PER_PRUNING = 16


class Engine(ABC):
    stall_seconds: ClassVar[float]  # a longer gap between blocks means that something is wrong

    def __init__(self, machine: Machine, retention: Retention | None = None) -> None:
        """Without `retention`, it is an archive."""
        machine.fence()  # a node that lacks the next block's version must not seem to start
        self._machine, self._retention = machine, retention
        self._prune_at = 0
        self.needed_height: int | None = None  # pruning spares this block, and those after it
        self.store, self.genesis = machine.store, machine.genesis
        self.height, self._time_ms = machine.head.height, machine.head.time
        self.stopping = threading.Event()
        self._committed = threading.Condition()
        self._committed_at = time.monotonic()
        metrics.HEIGHT.set_function(lambda: self.height)
        metrics.HEALTHY.set_function(lambda: not self.problem())

    @abstractmethod
    def run(self) -> None:
        """Commit blocks until `stop`. An exception from here stops the node."""

    @abstractmethod
    def _queue(self, verified: list[Verified]) -> list[pb.Sent]:
        """Offer transactions for a block, in order."""

    @abstractmethod
    def backlog(self) -> int:
        """How many transactions this node has taken, and has yet to commit."""

    @abstractmethod
    def next_nonce(self, signer: Address) -> int: ...

    @abstractmethod
    def knows(self, transaction_id: bytes) -> bool:
        """Whether a transaction is queued or committed, here or elsewhere."""

    @abstractmethod
    def light_block(self, height: int) -> pb.LightBlock:
        """The signed header of a committed block."""

    @abstractmethod
    def complete(self, offer: pb.GetSnapshotResponse) -> None:
        """Provide what a node needs besides the state, to go on from a snapshot."""

    @abstractmethod
    def present(self) -> set[bytes] | None:
        """The keys of the nodes that are up, or None if this node cannot tell."""

    def hear(self, greeting: pb.GreetRequest) -> None:
        raise Rejected(Reason.NOT_FOUND, "only the embedded engine's orderer is greeted")

    def submit(self, raws: Sequence[bytes]) -> list[pb.Sent]:
        self.require_running()
        found = transactions.verify_each(raws, self.genesis.chain_id)
        results = [found[raw] for raw in raws]
        verified = [result for result in results if isinstance(result, Verified)]
        queued = iter(self._queue(verified) if verified else [])
        return [refused(r) if isinstance(r, Rejected) else next(queued) for r in results]

    def require_running(self) -> None:
        if self.stopping.is_set():
            raise Unavailable("the node is shutting down")

    def problem(self) -> str:
        """Why this node is unhealthy, or nothing. It takes no lock, so it is always prompt."""
        if self.store.damage:
            return problems.DAMAGED + self.store.damage
        return self._lag() or self._clock_problem()

    def _lag(self) -> str:
        """Why this node is not keeping up with the chain, or nothing."""
        idle = time.monotonic() - self._committed_at
        if idle > self.stall_seconds:
            return f"{problems.STOPPED}no block has been committed for {idle:.0f} s"
        return ""

    def _clock_problem(self) -> str:
        return self._ahead_of_clock() or self._behind_clock()

    def _ahead_of_clock(self) -> str:
        if (ahead := self._time_ms - clock.wall_ms()) <= MAX_CLOCK_DRIFT_MS:
            return ""
        what = "last block" if self.height else "genesis"
        cause = f"the {what} is dated {ahead / 1000:.0f} s ahead of this machine's clock"
        return problems.WRONG_CLOCK + cause

    def _behind_clock(self) -> str:
        age = (clock.wall_ms() - self._time_ms) / 1000
        if age <= self.stall_seconds + MAX_CLOCK_DRIFT_MS / 1000:
            return ""
        return (
            f"{problems.BEHIND}the last block is dated {age:.0f} s ago, so this node lags, "
            "or its clock is ahead of the chain's"
        )

    def stop(self) -> None:
        self.stopping.set()
        with self._committed:
            self._committed.notify_all()

    def wait_beyond(self, height: int, timeout: float) -> None:
        with self._committed:
            self._committed.wait_for(
                lambda: self.height > height or self.stopping.is_set(), timeout
            )

    def _commit(self) -> None:
        version = self._machine.version
        with metrics.COMMIT_SECONDS.time():
            result = self._machine.commit()
        with self._committed:
            self.height, self._committed_at = result.head.height, time.monotonic()
            self._time_ms = result.head.time
            self._committed.notify_all()
        facts = {"height": self.height, "state_hash": result.head.state_hash.hex()}
        if result.version != version:  # its markers are no transactions
            log.info("began a protocol version", extra=facts | {"version": result.version})
        else:
            metrics.TRANSACTIONS.inc(count := len(result.outcomes))
            level = logging.INFO if count else logging.DEBUG
            log.log(level, "committed a block", extra=facts | {"transactions": count})
        if self._retention and self.height >= self._prune_at:
            self._prune(self._retention)

    def _prune(self, retention: Retention) -> None:
        """A little at a time, since the next block waits for it."""
        with self.store.snapshot() as ledger:
            below = min(retention.first_kept(ledger), self.needed_height or self.height)
        has_more = pruning.prune(self.store, below)
        self._prune_at = self.height + (1 if has_more else _BLOCKS_PER_PRUNING)
