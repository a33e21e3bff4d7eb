"""The embedded engine: one node orders and signs blocks, and the others re-execute them.

The orderer cannot forge a transaction or a result, but it can stall or censor.
"""

import threading
import time
from contextlib import suppress
from pathlib import Path

from google.protobuf.message import DecodeError

from priorchain import v1 as pb
from priorchain.chain import headers
from priorchain.chain.keys import Key
from priorchain.chain.transactions import Verified
from priorchain.node.consensus import metrics, problems
from priorchain.node.consensus.clock import BlockClock
from priorchain.node.consensus.engine import Engine
from priorchain.node.consensus.mempool import Mempool
from priorchain.node.consensus.presence import Roll
from priorchain.node.consensus.retention import Retention
from priorchain.node.consensus.signed import Signed
from priorchain.node.protocol import Machine
from priorchain_ledger import Address, Fault, lookups
from priorchain_ledger.hashing import writes_digest
from priorchain_ledger.records import Head, Power, StoredBlock
from priorchain_ledger.store import Snapshot

_NO_WRITES = writes_digest({})
# Even an idle chain makes blocks, or a client could not tell its last header from a stale one.
_HEARTBEAT_MS = 20_000
# A busy orderer pauses between blocks, so that many transactions share one write to the disk.
_GATHER_SECONDS = 0.03


class Embedded(Engine):
    stall_seconds = 2 * _HEARTBEAT_MS / 1000

    def __init__(self, machine: Machine, retention: Retention | None = None) -> None:
        super().__init__(machine, retention)
        self._last_header = (
            headers.header_hash(self.light_block(self.height).embedded) if self.height else b""
        )

    def light_block(self, height: int) -> pb.LightBlock:
        with self.store.snapshot() as ledger:
            if block := self._header_alone(ledger, height):
                return pb.LightBlock(embedded=block)
            (stored,) = ledger.scan(StoredBlock, height)
        block = pb.Block.FromString(stored.data)
        block.ClearField("transactions")
        return pb.LightBlock(embedded=block)

    def _header_alone(self, ledger: Snapshot, height: int) -> pb.Block | None:
        """Without the megabytes before it. It ends the block, and its signature shows damage."""
        (head,) = ledger.scan(Head, height)
        size = headers.encoded_size(self.genesis.chain_id, height)
        block = pb.Block(height=height, time_ms=head.time)
        with suppress(DecodeError):
            block.header.ParseFromString(lookups.end_of_block(ledger, height, size))
        return block if headers.is_signed(block) else None

    def _follow(self, block: pb.Block) -> None:
        """Commit a block that is already signed, if it verifies."""
        headers.verify_block(
            block,
            self.genesis.node_keys[0],
            chain_id=self.genesis.chain_id,
            previous=self._last_header,
            state_hash=self._machine.head.state_hash,
        )
        self._execute(block)
        self._append(block)

    def _execute(self, block: pb.Block) -> None:
        with metrics.EXECUTE_SECONDS.time():
            self._machine.finalize(block)

    def _append(self, block: pb.Block) -> None:
        self._commit()
        self._last_header = headers.header_hash(block)


class Orderer(Embedded):
    """Followers read blocks from its ledger, so nobody sees one that a crash could take back."""

    def __init__(
        self, machine: Machine, key: Key, signed_file: Path, retention: Retention | None = None
    ) -> None:
        super().__init__(machine, retention)
        self._key, self._signed_file = key, signed_file
        if signed_file.exists():
            self._resume(Signed.load(signed_file))
        self._clock = BlockClock(self.genesis.parameters.max_block_gap_ms)
        self._mempool = Mempool(machine)
        metrics.watch(self._mempool)
        self._lock = threading.Condition()
        self._gather_until = 0.0
        self._wanted_height = 0
        self._roll = Roll(self.genesis.chain_id)

    def present(self) -> set[bytes]:
        return self._roll.present() | {self._key.public}

    def hear(self, greeting: pb.GreetRequest) -> None:
        with self.store.snapshot() as ledger:
            has_power = ledger.get(Power, greeting.node_key) is not None
        if has_power:
            self._roll.hear(greeting)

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

    def complete(self, offer: pb.GetSnapshotResponse) -> None:
        with self._lock:
            self._wanted_height = offer.height + 1  # whose header signs the snapshot
            self._lock.notify()

    def _clock_problem(self) -> str:
        if jump := self._clock.doubted_ms:
            return (
                f"{problems.WRONG_CLOCK}this machine's clock has jumped {jump / 1000:.0f} s ahead, "
                "and blocks do not follow it yet"
            )
        return self._ahead_of_clock()

    def _resume(self, signed: Signed) -> None:
        signed.require_continuable(self.height, f"its ledger {self.store.path}")
        if (block := signed.last_block()) is None:
            return
        if block.height > self.height:
            self._follow(block)
        elif self.light_block(block.height).embedded.header != block.header:
            cause = f"block {block.height} in {self.store.path} is not the one in"
            raise Fault(f"{cause} {self._signed_file}: this orderer's key has signed two chains")

    def _seconds_to_next_block(self) -> float:
        head = self._machine.head
        # A change is followed at once by a block whose header signs the new state.
        if self._mempool or head.writes_digest != _NO_WRITES or head.height < self._wanted_height:
            return self._gather_until - time.monotonic()
        gap = _HEARTBEAT_MS
        if (due_in := self._machine.due_in_ms()) is not None:
            # Inside the longest gap that counts, so that running time keeps up with the clock.
            gap = min(gap, due_in, self.genesis.parameters.max_block_gap_ms * 4 // 5)
        return (gap - self._clock.since(head.time)) / 1000

    def _make_block(self) -> None:
        head = self._machine.head
        block = pb.Block(
            height=head.height + 1,
            time_ms=self._clock.next_time(head.time),
            transactions=self._mempool.proposal(),
        )
        headers.sign_block(
            block,
            self._key,
            chain_id=self.genesis.chain_id,
            previous=self._last_header,
            state_hash=head.state_hash,
        )
        self._execute(block)
        # After executing, or a block that fails would be tried for ever. Before anyone can see it.
        self._record(block)
        self._append(block)
        self._mempool.recheck()
        if len(block.transactions) > 1 and not self._mempool:
            self._gather_until = time.monotonic() + _GATHER_SECONDS

    def _record(self, block: pb.Block) -> None:
        try:
            Signed.of(block).save(self._signed_file, overwrite=True)
        except OSError as error:
            raise Fault(f"cannot write {self._signed_file}: {error.strerror}") from error
