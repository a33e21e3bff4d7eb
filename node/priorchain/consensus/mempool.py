"""Checked transactions that wait for a block, in order of arrival."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from priorchain.chain.transactions import Verified
from priorchain.protocol import Machine
from priorchain_ledger import Reason, Rejected

MAX_TRANSACTIONS = 10_000
MAX_BYTES = 256 * 1024 * 1024  # room for a largest prior from every seat of a schema
# One that no proposer has heard of would wait for ever. Once dropped, its sender sends it afresh.
MAX_BLOCKS_WAITED = 50


class Mempool:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._queue: dict[bytes, tuple[Verified, int]] = {}  # with the height at its arrival
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._queue)

    def __contains__(self, raw: bytes) -> bool:
        return raw in self._queue

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._queue)

    def add(self, transaction: Verified) -> bool:
        """Returns False for one that is already queued or committed."""
        is_full = len(self) >= MAX_TRANSACTIONS or self._bytes + len(transaction.raw) > MAX_BYTES
        if is_full and not self._machine.knows(transaction.id):
            raise Rejected(Reason.MEMPOOL_FULL, "the node's queue is full: try again shortly")
        return self._admit(transaction, self._machine.head.height)

    def proposal(
        self, max_bytes: int = MAX_BYTES, size: Callable[[bytes], int] = len
    ) -> list[bytes]:
        """The first ones, as many as fit in a block."""
        limits = self._machine.genesis.parameters
        chosen: list[bytes] = []
        room = min(max_bytes, limits.max_block_bytes)
        for raw in self:
            room -= size(raw)
            if room < 0 or len(chosen) == limits.max_block_transactions:
                break
            chosen.append(raw)
        return chosen

    def recheck(self) -> None:
        """After a commit, drop what is done or would now fail. Resending tells the sender why."""
        waiting, self._queue, self._bytes = self._queue, {}, 0
        for transaction, since in waiting.values():
            if self._machine.head.height - since < MAX_BLOCKS_WAITED:
                with suppress(Rejected):
                    self._admit(transaction, since)

    def _admit(self, transaction: Verified, since: int) -> bool:
        if not self._machine.check(transaction):
            return False
        self._queue[transaction.raw] = transaction, since
        self._bytes += len(transaction.raw)
        return True
