"""The state transition: from the genesis to height 0, and from each height to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from priorchain import v1 as pb
from priorchain.chain import transactions, wire
from priorchain.chain.genesis import Genesis
from priorchain.chain.parameters import Parameters
from priorchain.chain.transactions import Verified
from priorchain.protocol import execution, nodes, phases, unbonding
from priorchain.protocol.state import State
from priorchain_ledger import Fault, Rejected, hashing, merkle, money
from priorchain_ledger.ledger import Ledger, Reader, Writes
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Deadline, Head, Holding, Power, Receipt, StoredBlock


@dataclass(frozen=True)
class BlockResult:
    head: Head
    # One per transaction. A Rejected one changed nothing and has no receipt.
    outcomes: list[Receipt | Rejected]
    power_changes: list[Power]
    writes: Writes = field(repr=False)


def apply_genesis(ledger: Ledger, genesis: Genesis) -> Head:
    wire.require_c_runtime()
    for account in genesis.accounts:
        ledger.put(Holding(account.address, Pool.FREE, account.balance + account.stake))
        money.stake(ledger, account.address, account.stake)
        if account.node_key:
            nodes.seat(ledger, account.address, account.node_key)
    nodes.update_power(ledger)
    return _finish(ledger, genesis.id, StoredBlock(0, genesis.canonical()), genesis.time_ms, 0)


def apply_block(
    ledger: Ledger,
    genesis: Genesis,
    head: Head,
    block: pb.Block,
    verified: Mapping[bytes, Verified],
) -> BlockResult:
    """`verified` spares checking a signature twice, and changes no result."""
    wire.require_c_runtime()
    check_block(block, head, genesis.parameters)
    # A long gap counts as a short one, so that an outage costs nobody a bond.
    now = head.running_time + min(block.time_ms - head.time, genesis.parameters.max_block_gap_ms)
    state = State(ledger, genesis.chain_id, genesis.parameters, block.height, now)

    for evidence in block.evidence:
        nodes.punish(state, evidence)
    raws = list(block.transactions)
    # In a pass of its own, which is kinder to the processor's caches.
    fresh = transactions.verify_each((r for r in raws if r not in verified), genesis.chain_id)
    outcomes = [_outcome(state, verified.get(raw) or fresh[raw]) for raw in raws]
    phases.close_due_window(state)
    unbonding.release_due(state)
    power_changes = nodes.update_power(ledger)

    stored = StoredBlock(block.height, wire.encode(block), bool(raws))
    new_head = _finish(ledger, head.state_hash, stored, block.time_ms, now)
    return BlockResult(new_head, outcomes, power_changes, ledger.writes)


def check_block(block: pb.Block, head: Head, limits: Parameters) -> None:
    if block.height != head.height + 1:
        cause = f"it does not follow height {head.height}"
    elif not head.time <= block.time_ms < 2**63:
        cause = f"its time {block.time_ms} does not follow {head.time}"
    elif len(block.transactions) > limits.max_block_transactions:
        cause = f"it has more than {limits.max_block_transactions} transactions"
    elif sum(map(len, block.transactions)) > limits.max_block_bytes:
        cause = f"its transactions take more than {limits.max_block_bytes} bytes"
    else:
        return
    raise Fault(f"block {block.height} is invalid: {cause}")


def next_due(ledger: Reader, parameters: Parameters) -> int | None:
    """The running time at which an empty block would next have work to do."""
    times = [deadline.due for deadline in ledger.scan(Deadline, limit=1)]
    release = unbonding.next_due(ledger, parameters)
    return min(times if release is None else [*times, release], default=None)


def _outcome(state: State, transaction: Verified | Rejected) -> Receipt | Rejected:
    if isinstance(transaction, Rejected):
        return transaction
    try:
        return state.ledger.get(Receipt, transaction.id) or execution.execute(state, transaction)
    except Rejected as rejected:
        return Rejected(rejected.reason, str(rejected))  # without the frames that it holds


def _finish(ledger: Ledger, previous: bytes, block: StoredBlock, time: int, now: int) -> Head:
    writes, root = hashing.writes_digest(ledger.writes), merkle.root(ledger)
    state_hash = hashing.state_hash(previous, time, now, writes, root)
    head = Head(block.height, time, now, writes, root, state_hash)
    # After hashing: the state must not depend on how an engine wraps its blocks.
    ledger.put(head)
    ledger.put(block)
    return head
