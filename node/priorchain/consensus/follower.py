"""A node of the embedded engine that does not order blocks."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from priorchain import v1 as pb
from priorchain.chain import headers
from priorchain.chain.transactions import Verified
from priorchain.client import Client, Tls, Unavailable
from priorchain.consensus.embedded import Embedded
from priorchain.protocol import Machine
from priorchain_ledger import Address, Fault, Reason, Rejected

log = logging.getLogger(__name__)

_BLOCKS_TO_LAND = 16


class _OrdererClient(Client):
    _title = "the orderer"  # its errors reach users who asked another node

    def _call(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super()._call(*arguments, **options)
        except Rejected:
            raise
        except ValueError as closed:  # by `stop`. Our client should try another node.
            raise Unavailable("the node is shutting down") from closed


class Follower(Embedded):
    """Forwards transactions to the orderer, and stops at a block that does not verify."""

    def __init__(self, machine: Machine, orderer: str, tls: Tls | None = None) -> None:
        super().__init__(machine)
        self._orderer = _OrdererClient(orderer, tls=tls, timeout=10.0)
        self._forwarded: dict[bytes, int] = {}  # ids, with the height when each was sent
        self._lock = threading.Lock()
        self._last_failure = ""

    def run(self) -> None:
        while not self.stopping.is_set():
            try:
                for block in self._orderer.watch_blocks(after=self.height):
                    self._verify(block)
                    self._apply(block)
                    self._forget(self._has_landed)
                    self._last_failure = ""
            except Unavailable as error:
                if str(error) != self._last_failure and not self.stopping.is_set():
                    log.warning("cannot follow the orderer", extra={"cause": str(error)})
                self._last_failure = str(error)
                self._forget(lambda id, since: True)  # its queue may have died with it
                self.stopping.wait(0.1)
            except Rejected as refusal:
                raise Fault(f"cannot follow {self._orderer.endpoint}: {refusal}") from refusal
            except ValueError:  # gRPC's word for a channel that `stop` has just closed
                if not self.stopping.is_set():
                    raise

    def stop(self) -> None:
        super().stop()
        self._orderer.close()

    def problem(self) -> str:
        stalled = super().problem()
        return f"{stalled}: {self._last_failure}" if stalled and self._last_failure else stalled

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

    def _verify(self, block: pb.Block) -> None:
        headers.verify_block(
            block,
            self.genesis.node_keys[0],
            chain_id=self.genesis.chain_id,
            previous=self._last_header,
            state_hash=self._machine.head.state_hash,
        )
