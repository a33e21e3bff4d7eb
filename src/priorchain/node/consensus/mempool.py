"""Checked transactions that wait for a block.

A turn in a round has a deadline, and nothing else does. So turns wait in an *urgent* lane, with
room of its own and first call on most of each block. Anyone can make turns to spare in a schema of
their own, so an account gets only a few places there, and a full lane goes by stake.
"""

from bisect import insort
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from priorchain import v1 as pb
from priorchain.chain.transactions import Verified, is_turn
from priorchain.node.protocol import Machine
from priorchain_ledger import Address, Reason, Rejected


class Lane(NamedTuple):
    name: str
    max_transactions: int
    max_bytes: int


# Little more than a block: all that waits is run again after each one, and that delays the next.
ORDINARY = Lane("ordinary", 2_500, 32 * 2**20)
URGENT = Lane("urgent", 5_000, 192 * 2**20)  # room for a largest prior from every seat of a schema
MAX_URGENT_PER_ACCOUNT = 16
# One that no proposer has heard of would wait for ever. Once dropped, its sender sends it afresh.
MAX_BLOCKS_WAITED = 100


class _Entry(NamedTuple):
    transaction: Verified
    lane: Lane
    since: int  # the height at its arrival
    stake: int  # its account's, in the urgent lane


class Mempool:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._queue: dict[bytes, _Entry] = {}  # in order of arrival
        self._poorest_first: list[_Entry] = []  # the urgent lane
        self.counts: Counter[Lane] = Counter()
        self._bytes: Counter[Lane] = Counter()
        self._queued_by: Counter[Address] = Counter()

    def __len__(self) -> int:
        return len(self._queue)

    def __contains__(self, raw: bytes) -> bool:
        return raw in self._queue

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._queue)

    def add(self, transaction: Verified) -> bool:
        """Returns False for one that is already queued or committed."""
        entry = self._entry(transaction)
        displaced = self._displaced_by(entry)
        if displaced is None and not self._machine.knows(transaction.id):
            raise Rejected(Reason.MEMPOOL_FULL, "the node's queue is full: try again shortly")
        if not self._admit(entry):
            return False
        if displaced:
            del self._poorest_first[: len(displaced)]
        for loser in displaced or []:
            del self._queue[loser.transaction.raw]
            self._count(loser, -1)
        return True

    def offer(self, transaction: Verified) -> pb.Sent:
        """`add`, with a refusal as part of the answer."""
        try:
            return pb.Sent(transaction_id=transaction.id, duplicate=not self.add(transaction))
        except Rejected as refusal:
            return refused(refusal)

    def proposal(
        self, max_bytes: int | None = None, size: Callable[[bytes], int] = len
    ) -> list[bytes]:
        """As many as fit in a block, in the order in which they were checked."""
        if fence := self._machine.fence():
            return fence
        limits = self._machine.genesis.parameters
        room = (
            limits.max_block_bytes if max_bytes is None else min(max_bytes, limits.max_block_bytes)
        )
        chosen: set[bytes] = set()
        taken, budget = 0, self._machine.budget()
        # The last quarter goes by age alone, so that turns cannot starve the rest either.
        for candidates, quarters in [(self._urgent(), 3), (self, 4)]:
            for raw in (raw for raw in candidates if raw not in chosen):
                if (
                    4 * (taken + size(raw)) > quarters * room
                    or 4 * (len(chosen) + 1) > quarters * limits.max_block_transactions
                    or not budget.admit(raw)
                ):
                    break
                chosen.add(raw)
                taken += size(raw)
        return [raw for raw in self if raw in chosen]

    def recheck(self) -> None:
        """After a commit, drop what is done or would now fail. Resending tells the sender why."""
        waiting, self._queue = self._queue, {}
        for index in (self._poorest_first, self.counts, self._bytes, self._queued_by):
            index.clear()
        for entry in waiting.values():
            if self._machine.head.height - entry.since < MAX_BLOCKS_WAITED:
                with suppress(Rejected):
                    self._admit(entry)

    def _entry(self, transaction: Verified) -> _Entry:
        account, height = transaction.account, self._machine.head.height
        queued = max(self._queued_by[account], self._queued_by[transaction.signer])
        if queued < MAX_URGENT_PER_ACCOUNT and is_turn(transaction.action):
            return _Entry(transaction, URGENT, height, self._machine.stake(account))
        return _Entry(transaction, ORDINARY, height, 0)

    def _displaced_by(self, entry: _Entry) -> list[_Entry] | None:
        """Those that must leave its lane to make room, the poorest first. None if too few may."""
        lane, displaced = entry.lane, list[_Entry]()
        extra = self.counts[lane] + 1 - lane.max_transactions
        extra_bytes = self._bytes[lane] + len(entry.transaction.raw) - lane.max_bytes
        if extra <= 0 and extra_bytes <= 0:
            return displaced
        if lane is URGENT:
            for loser in takewhile(lambda e: e.stake < entry.stake, self._poorest_first):
                displaced.append(loser)
                extra_bytes -= len(loser.transaction.raw)
                if len(displaced) >= extra and extra_bytes <= 0:
                    return displaced
        return None

    def _urgent(self) -> Iterable[bytes]:
        """The urgent lane, and whatever its keys signed earlier: nonces must stay in order."""
        entries = self._queue.values()
        last = {e.transaction.signer: e.transaction.nonce for e in entries if e.lane is URGENT}
        return (t.raw for t, *_ in entries if t.nonce <= last.get(t.signer, -1))

    def _admit(self, entry: _Entry) -> bool:
        if not self._machine.check(entry.transaction):
            return False
        self._queue[entry.transaction.raw] = entry
        if entry.lane is URGENT:
            insort(self._poorest_first, entry, key=lambda e: (e.stake, -e.transaction.nonce))
        self._count(entry, +1)
        return True

    def _count(self, entry: _Entry, change: int) -> None:
        transaction = entry.transaction
        self.counts[entry.lane] += change
        self._bytes[entry.lane] += change * len(transaction.raw)
        for address in {transaction.account, transaction.signer}:
            self._queued_by[address] += change


def refused(refusal: Rejected) -> pb.Sent:
    return pb.Sent(reason=refusal.code, message=str(refusal))
