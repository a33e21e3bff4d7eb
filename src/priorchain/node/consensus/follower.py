"""A node of the embedded engine that does not order blocks."""

import logging
import math
import threading
import time
from collections.abc import Callable
from typing import Any

from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.chain.transactions import Verified
from priorchain.client import Client, Tls, Unavailable
from priorchain.node.consensus import presence, problems
from priorchain.node.consensus.embedded import Embedded
from priorchain.node.consensus.retention import Retention
from priorchain.node.protocol import Machine
from priorchain_ledger import Address, Fault, PriorchainError, Reason, Rejected

log = logging.getLogger(__name__)

_BLOCKS_TO_LAND = 16
MAX_LAG_SECONDS = 3.0
_COMPARE_SECONDS, _ANSWER_SECONDS = 0.5, 2.0


class _OrdererClient(Client):
    _title = "the orderer"  # its errors reach users who asked another node

    def greet(self, greeting: pb.GreetRequest) -> set[bytes]:
        return set(self._call(self._blocks.Greet, greeting).node_keys)

    def _call(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super()._call(*arguments, **options)
        except Rejected:
            raise
        except ValueError as closed:  # by `stop`. Our client should try another node.
            raise Unavailable("the node is shutting down") from closed


class Follower(Embedded):
    """Forwards transactions to the orderer, and stops at a block that does not verify."""

    def __init__(
        self,
        machine: Machine,
        orderer: str,
        tls: Tls | None = None,
        retention: Retention | None = None,
        key: Key | None = None,
    ) -> None:
        super().__init__(machine, retention)
        self._key = key or Key.generate()
        self._present: set[bytes] | None = None
        self._orderer = _OrdererClient(orderer, tls=tls, timeout=10.0)
        self._forwarded: dict[bytes, int] = {}  # ids, with the height when each was sent
        self._lock = threading.Lock()
        self._last_failure = ""
        self._unanswered_since = math.inf
        self._in_step_at = -math.inf  # this node has all that the orderer had at that time
        self._difference = f"{problems.BEHIND}the node is starting"

    def run(self) -> None:
        threading.Thread(target=self._keep_comparing, daemon=True).start()
        threading.Thread(target=self._keep_greeting, daemon=True).start()
        while not self.stopping.is_set():
            try:
                for block in self._orderer.watch_blocks(after=self.height):
                    self._follow(block)
                    self._forget(self._has_landed)
                    self._last_failure = ""
            except Unavailable as error:
                if str(error) != self._last_failure and not self.stopping.is_set():
                    log.warning("cannot follow the orderer", extra={"cause": str(error)})
                self._last_failure = str(error)
                self._forget(lambda id, since: True)  # its queue may have died with it
                self.stopping.wait(0.1)
            except Rejected as refusal:
                advice = f". {problems.HOW_TO_SYNC}" if refusal.reason == Reason.PRUNED else ""
                raise Fault(
                    f"cannot follow {self._orderer.endpoint}: {refusal}{advice}"
                ) from refusal
            except ValueError:  # gRPC's word for a channel that `stop` has just closed
                if not self.stopping.is_set():
                    raise

    def stop(self) -> None:
        super().stop()
        self._orderer.close()

    def complete(self, offer: pb.GetSnapshotResponse) -> None:
        """Only the orderer can hasten the header that signs it."""

    def present(self) -> set[bytes] | None:
        return self._present

    def _keep_greeting(self) -> None:
        while not self.stopping.is_set():
            try:
                greeting = presence.greeting(self._key, self.genesis.chain_id)
                self._present = self._orderer.greet(greeting)
            except PriorchainError:  # health says why, if it matters
                self._present = None
            self.stopping.wait(presence.GREETING_SECONDS)

    def _lag(self) -> str:
        now = time.monotonic()
        if now - self._in_step_at <= MAX_LAG_SECONDS:
            return super()._lag()
        if now - self._unanswered_since > _ANSWER_SECONDS:
            return f"{problems.STOPPED}the orderer is not answering"
        return self._difference

    def _keep_comparing(self) -> None:
        """The stream cannot show what it has yet to bring, or that the orderer is frozen."""
        while not self.stopping.is_set():
            try:
                self._compare()
            except PriorchainError as error:
                self._difference = f"{problems.STOPPED}{error}"
            self.stopping.wait(_COMPARE_SECONDS)

    def _compare(self) -> None:
        asked_at, own = time.monotonic(), self.height
        self._unanswered_since = asked_at
        try:
            theirs = self._orderer.status()
        finally:
            self._unanswered_since = math.inf
        if theirs.problem and not theirs.problem.startswith(problems.WRONG_CLOCK):
            raise Unavailable(f"the orderer reports: {theirs.problem:.300}")
        if theirs.height < own:
            raise Unavailable(f"the orderer has gone back from block {own} to {theirs.height}")
        while (height := self.height) < theirs.height and not self.stopping.is_set():
            self._difference = (
                f"{problems.BEHIND}this node is at block {height}, "
                f"and the orderer has reached {theirs.height}"
            )
            self.wait_beyond(height, _COMPARE_SECONDS)
        self._in_step_at = asked_at
        self._difference = f"{problems.BEHIND}this node is slow to keep up with the orderer"

    def _queue(self, verified: list[Verified]) -> list[pb.Sent]:
        unqueued = {transaction.id for transaction in verified}
        with self._lock:  # first, since their block may come before the orderer's answer does
            self._forwarded |= dict.fromkeys(unqueued, self.height)
        try:
            results = self._orderer.send_batch([transaction.raw for transaction in verified])
            unqueued -= {sent.transaction_id for sent in results if not sent.duplicate}
            return results
        finally:
            self._forget(lambda id, since: id in unqueued)

    def backlog(self) -> int:
        return len(self._forwarded)

    def next_nonce(self, signer: Address) -> int:
        return self._orderer.nonce(signer)

    def knows(self, transaction_id: bytes) -> bool:
        try:
            self._orderer.await_receipt(transaction_id)
        except Rejected as refusal:
            if refusal.reason != Reason.NOT_FOUND:
                raise
            return False
        return True

    def _has_landed(self, id: bytes, since: int) -> bool:
        """Here, or nowhere: the orderer must have dropped it."""
        return self._machine.knows(id) or self.height - since >= _BLOCKS_TO_LAND

    def _forget(self, is_over: Callable[[bytes, int], bool]) -> None:
        with self._lock:
            self._forwarded = dict(e for e in self._forwarded.items() if not is_over(*e))
