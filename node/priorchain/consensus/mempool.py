"""Checked transactions that wait for a block, in order of arrival."""

from collections import deque
from contextlib import suppress

from priorchain.chain.transactions import Verified
from priorchain.protocol import Machine
from priorchain_ledger import Reason, Rejected

MAX_TRANSACTIONS = 10_000
MAX_BYTES = 256 * 1024 * 1024  # room for a largest prior from every seat of a schema


class Mempool:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._queue: deque[Verified] = deque()
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._queue)

    def add(self, transaction: Verified) -> bool:
        """Returns False for one that is already queued or committed."""
        size = len(transaction.raw)
        is_full = len(self._queue) >= MAX_TRANSACTIONS or self._bytes + size > MAX_BYTES
        if is_full and not self._machine.knows(transaction.id):
            raise Rejected(Reason.MEMPOOL_FULL, "the node's queue is full: try again shortly")
        if not self._machine.check(transaction):
            return False
        self._queue.append(transaction)
        self._bytes += size
        return True

    def take(self) -> list[bytes]:
        """Remove as many as fit in a block."""
        limits = self._machine.genesis.parameters
        taken: list[bytes] = []
        room = limits.max_block_bytes
        while self._queue and len(taken) < limits.max_block_transactions:
            room -= len(self._queue[0].raw)
            if room < 0:
                break
            taken.append(self._queue.popleft().raw)
        return taken

    def recheck(self) -> None:
        """After a commit, drop what would now fail. Its sender learns why by sending it again."""
        waiting, self._queue, self._bytes = self._queue, deque(), 0
        for transaction in waiting:
            with suppress(Rejected):
                self.add(transaction)
