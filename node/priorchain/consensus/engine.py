"""What the API needs from an engine."""

import threading
import time
from abc import ABC, abstractmethod
from typing import ClassVar

from priorchain import v1 as pb
from priorchain.protocol import Machine
from priorchain_ledger import Address


class Engine(ABC):
    stall_seconds: ClassVar[float]  # a longer gap between blocks means that something is wrong

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.store, self.genesis = machine.store, machine.genesis
        self.height = machine.head.height
        self.stopping = threading.Event()
        self._committed = threading.Condition()
        self._committed_at = time.monotonic()

    @abstractmethod
    def run(self) -> None:
        """Commit blocks until `stop`. An exception from here stops the node."""

    @abstractmethod
    def submit(self, raw: bytes) -> pb.SendTransactionResponse:
        """Queue a transaction for a block, or raise `Rejected`."""

    @abstractmethod
    def next_nonce(self, signer: Address) -> int: ...

    @abstractmethod
    def knows(self, transaction_id: bytes) -> bool:
        """Whether a transaction is queued or committed, here or elsewhere."""

    @abstractmethod
    def light_block(self, height: int) -> pb.LightBlock:
        """The signed header of a committed block."""

    def problem(self) -> str:
        """Why this node is not keeping up with the chain, or nothing."""
        idle = time.monotonic() - self._committed_at
        return f"no block has been committed for {idle:.0f} s" if idle > self.stall_seconds else ""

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
        self._machine.commit()
        with self._committed:
            self.height, self._committed_at = self._machine.head.height, time.monotonic()
            self._committed.notify_all()
