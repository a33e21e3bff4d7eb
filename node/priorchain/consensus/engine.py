"""What the API needs from an engine."""

import threading
from abc import ABC, abstractmethod

from priorchain import v1 as pb
from priorchain.protocol import Machine
from priorchain_ledger import Address


class Engine(ABC):
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.store, self.genesis = machine.store, machine.genesis
        self.height = machine.head.height
        self.stopping = threading.Event()
        self._committed = threading.Condition()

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
            self.height = self._machine.head.height
            self._committed.notify_all()
