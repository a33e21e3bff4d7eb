"""The embedded engine: one node orders and signs blocks, and the others re-execute them.

The orderer cannot forge a transaction or a result, but it can stall or censor.
"""

import threading
import time

from priorchain import v1 as pb
from priorchain.chain import headers
from priorchain.chain.keys import Key
from priorchain.chain.transactions import Verified
from priorchain.consensus import metrics
from priorchain.consensus.engine import Engine
from priorchain.consensus.mempool import Mempool
from priorchain.protocol import Machine
from priorchain_ledger import Address
from priorchain_ledger.hashing import writes_digest
from priorchain_ledger.records import StoredBlock

_NO_WRITES = writes_digest({})
# Even an idle chain makes blocks, or a client could not tell its last header from a stale one.
_HEARTBEAT_MS = 20_000
# A busy orderer pauses between blocks, so that many transactions share one write to the disk.
_GATHER_SECONDS = 0.03


class Embedded(Engine):
    stall_seconds = 2 * _HEARTBEAT_MS / 1000

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._last_header = (
            headers.header_hash(self.light_block(self.height).embedded) if self.height else b""
        )

    def light_block(self, height: int) -> pb.LightBlock:
        with self.store.snapshot() as ledger:
            (stored,) = ledger.scan(StoredBlock, height)
        block = pb.Block.FromString(stored.data)
        block.ClearField("transactions")
        return pb.LightBlock(embedded=block)

    def _apply(self, block: pb.Block) -> None:
        with metrics.EXECUTE_SECONDS.time():
            self._machine.finalize(block)
        self._commit()
        self._last_header = headers.header_hash(block)


class Orderer(Embedded):
    """Followers read blocks from its ledger, so nobody sees one that a crash could take back."""

    def __init__(self, machine: Machine, key: Key) -> None:
        super().__init__(machine)
        self._key = key
        self._mempool = Mempool(machine)
        metrics.watch(self._mempool)
        self._lock = threading.Condition()
        self._gather_until = 0.0

    def run(self) -> None:
        while not self.stopping.is_set():
            with self._lock:
                pause = self._seconds_to_next_block()
                if pause > 0:
                    self._lock.wait(min(pause, 1.0))
                else:
                    self._make_block()

    def stop(self) -> None:
        super().stop()
        with self._lock:
            self._lock.notify()

    def _queue(self, verified: list[Verified]) -> list[pb.Sent]:
        with self._lock:
            if not self._mempool:
                self._lock.notify()
            return list(map(self._mempool.offer, verified))

    def backlog(self) -> int:
        with self._lock:
            return len(self._mempool)

    def next_nonce(self, signer: Address) -> int:
        with self._lock:
            return self._machine.next_nonce(signer)

    def knows(self, transaction_id: bytes) -> bool:
        with self._lock:
            return self._machine.knows(transaction_id)

    def _seconds_to_next_block(self) -> float:
        head = self._machine.head
        # A change is followed at once by a block whose header signs the new state.
        if self._mempool or head.writes_digest != _NO_WRITES:
            return self._gather_until - time.monotonic()
        gap = _HEARTBEAT_MS
        if (due_in := self._machine.due_in_ms()) is not None:
            # Inside the longest gap that counts, so that running time keeps up with the clock.
            gap = min(gap, due_in, self.genesis.parameters.max_block_gap_ms * 4 // 5)
        return (head.time + gap - _clock_ms()) / 1000

    def _make_block(self) -> None:
        head = self._machine.head
        block = pb.Block(
            height=head.height + 1,
            time_ms=max(_clock_ms(), head.time),
            transactions=self._mempool.proposal(),
        )
        headers.sign_block(
            block,
            self._key,
            chain_id=self.genesis.chain_id,
            previous=self._last_header,
            state_hash=head.state_hash,
        )
        self._apply(block)
        self._mempool.recheck()
        if len(block.transactions) > 1 and not self._mempool:
            self._gather_until = time.monotonic() + _GATHER_SECONDS


def _clock_ms() -> int:
    return time.time_ns() // 1_000_000
