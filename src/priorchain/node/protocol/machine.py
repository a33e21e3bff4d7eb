"""The state machine as an engine drives it: check, finalize, commit."""

from dataclasses import replace

from priorchain import v1 as pb
from priorchain.chain.genesis import Genesis
from priorchain.chain.transactions import Verified
from priorchain.node.protocol import blocks, execution, upgrades
from priorchain.node.protocol.blocks import BlockResult
from priorchain.node.protocol.state import Budget
from priorchain_ledger import Address, Amount, Fault
from priorchain_ledger.ledger import Ledger
from priorchain_ledger.money import Pool, held
from priorchain_ledger.records import Receipt, StoredBlock
from priorchain_ledger.store import Store


class Machine:
    """Not thread-safe: an engine calls it under its own lock."""

    def __init__(self, store: Store, genesis: Genesis) -> None:
        self.store, self.genesis = store, genesis
        self._finalized: tuple[Ledger, BlockResult] | None = None
        self._verified: dict[bytes, Verified] = {}
        _initialise(store, genesis)
        self._read_committed()

    def check(self, transaction: Verified) -> bool:
        """Try a transaction after those checked since the last commit, or raise `Rejected`.

        Returns False if it is already checked or committed.
        """
        execution.check_body(self._checked, transaction)
        if self.knows(transaction.id):
            return False
        execution.rehearse(self._checked, transaction)
        self._verified[transaction.raw] = transaction
        return True

    def knows(self, transaction_id: bytes) -> bool:
        return self._checked.ledger.get(Receipt, transaction_id) is not None

    def next_nonce(self, signer: Address) -> int:
        return execution.next_nonce(self._checked.ledger, signer)

    def stake(self, account: Address) -> Amount:
        return held(self._checked.ledger, account, Pool.STAKED)

    @property
    def version(self) -> int:
        """The protocol version of the last committed block."""
        return self._next.version.number

    def fence(self) -> list[bytes]:
        """What the next block must hold, if it begins a version. Raises `UnsupportedVersion`."""
        return upgrades.fence(self._next)

    def budget(self) -> Budget:
        """For a proposer to fill. A transaction that is past the budget would be skipped."""
        return self._next.version.budget(self._next)

    def check_proposal(self, block: pb.Block) -> None:
        """Raise `Fault` unless this node should vote for the block."""
        blocks.check_proposal(self._next, self.head, block)

    def finalize(self, block: pb.Block) -> BlockResult:
        """Execute a block. Nothing is durable, so it can be repeated or replaced."""
        self._finalized, draft = None, Ledger(self._committed)
        result = blocks.apply_block(draft, self.genesis, self.head, block, self._verified)
        self._finalized = draft, result
        return result

    def commit(self) -> BlockResult:
        """Make the finalized block durable, and forget what was checked."""
        if self._finalized is None:
            raise Fault("there is no finalized block to commit")
        draft, result = self._finalized
        self._committed.close()
        self.store.commit(draft.writes)
        self._finalized, self._verified = None, {}
        self._read_committed()
        return result

    def due_in_ms(self) -> int | None:
        """Running time until a block has work even without transactions; None if nothing waits."""
        due = blocks.next_due(self._next)
        return None if due is None else max(due - self.head.running_time, 0)

    def close(self) -> None:
        self._committed.close()

    def _read_committed(self) -> None:
        self._committed = self.store.snapshot()
        self.head = self._committed.head()
        self._next = blocks.next_state(Ledger(self._committed), self.genesis, self.head)
        self._checked = replace(self._next, ledger=Ledger(self._committed))


def _initialise(store: Store, genesis: Genesis) -> None:
    with store.snapshot() as committed:
        stored, draft = committed.get(StoredBlock, 0), Ledger(committed)
        if stored is None:
            blocks.apply_genesis(draft, genesis)
    if stored is None:
        store.commit(draft.writes)
    elif stored.data != genesis.canonical():
        raise Fault(f"the ledger {store.path} was started from another genesis")
