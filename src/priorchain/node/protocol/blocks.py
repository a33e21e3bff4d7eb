"""The state transition: from the genesis to height 0, and from each height to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from priorchain import v1 as pb
from priorchain.chain import transactions, wire
from priorchain.chain.genesis import Genesis
from priorchain.chain.parameters import Parameters
from priorchain.chain.transactions import Verified
from priorchain.node.protocol import execution, nodes, unbonding, upgrades, versions
from priorchain.node.protocol.state import Budget, State
from priorchain_ledger import Fault, Reason, Rejected, hashing, merkle, money
from priorchain_ledger.ledger import Ledger, Writes
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Deadline, Head, Holding, Power, Receipt, StoredBlock

Outcome = Receipt | Rejected
SKIPPED = Rejected(Reason.LIMIT_REACHED, "the block has no work left for it")

# While an upgrade waits for its height, an engine that would otherwise idle keeps this pace.
_UPGRADE_PACE_MS = 1_000
# Signatures are checked in passes of their own, which is kinder to the processor's caches.
_VERIFIED_AT_ONCE = 256


@dataclass(frozen=True)
class BlockResult:
    head: Head
    # One per transaction. A Rejected one changed nothing and has no receipt.
    outcomes: list[Outcome]
    power_changes: list[Power]
    writes: Writes = field(repr=False)
    version: int  # of the protocol that executed the block


def apply_genesis(ledger: Ledger, genesis: Genesis) -> Head:
    wire.require_c_runtime()
    state = State(ledger, genesis, versions.FIRST, height=0, time=genesis.time_ms, now=0)
    if genesis.protocol_version != state.version.number:
        state = upgrades.begin(state, genesis.protocol_version)
    for account in genesis.accounts:
        ledger.put(Holding(account.address, Pool.FREE, account.balance + account.stake))
        money.stake(ledger, account.address, account.stake)
        if account.node_key:
            nodes.seat(ledger, account.address, account.node_key)
    nodes.update_power(ledger)
    return _finish(state, genesis.id, StoredBlock(0, genesis.canonical()))


def apply_block(
    ledger: Ledger,
    genesis: Genesis,
    head: Head,
    block: pb.Block,
    verified: Mapping[bytes, Verified],
) -> BlockResult:
    """`verified` spares checking a signature twice, and changes no result."""
    wire.require_c_runtime()
    state = next_state(ledger, genesis, head)
    raws, markers = list(block.transactions), list[Outcome]()
    # A proposer that still runs an older release may put the fence off, and its block is valid.
    if (fence := upgrades.fence(state)) and raws == fence:
        state = upgrades.begin(state, state.version.number + 1)
        raws, markers = [], [Rejected(Reason.UNDECODABLE, "it marks a new version")] * len(fence)
    check_block(block, head, genesis.parameters, is_fence=bool(markers))
    # A long gap counts as a short one, so that an outage costs nobody a bond.
    gap = min(block.time_ms - head.time, genesis.parameters.max_block_gap_ms)
    state = replace(state, time=block.time_ms, now=head.running_time + gap)

    budget = state.version.budget(state)
    for evidence in block.evidence:
        nodes.punish(state, evidence)
    outcomes = _run(state, budget, raws, verified)
    budget.close_windows()
    unbonding.release_due(state)
    power_changes = state.version.update_power(state, block.signers)

    stored = StoredBlock(block.height, wire.encode(block), bool(raws))
    new_head = _finish(state, head.state_hash, stored)
    version = state.version.number
    return BlockResult(new_head, markers or outcomes, power_changes, ledger.writes, version)


def next_state(ledger: Ledger, genesis: Genesis, head: Head) -> State:
    """The state in which the block after the head begins, before any time has passed."""
    version = versions.require(versions.era(ledger).version, head.height + 1)
    return State(ledger, genesis, version, head.height + 1, head.time, head.running_time)


def check_proposal(state: State, head: Head, block: pb.Block) -> None:
    """Raise unless a node should vote for the block."""
    fence = upgrades.fence(state)
    check_block(block, head, state.parameters, is_fence=bool(fence))
    if fence and list(block.transactions) != fence:
        raise Fault(f"block {block.height} should begin protocol {state.version.number + 1}")


def check_block(block: pb.Block, head: Head, limits: Parameters, *, is_fence: bool = False) -> None:
    if block.height != head.height + 1:
        cause = f"it does not follow height {head.height}"
    elif not head.time <= block.time_ms < 2**63:
        cause = f"its time {block.time_ms} does not follow {head.time}"
    elif len(block.transactions) > limits.max_block_transactions and not is_fence:
        cause = f"it has more than {limits.max_block_transactions} transactions"
    elif sum(map(len, block.transactions)) > limits.max_block_bytes:
        cause = f"its transactions take more than {limits.max_block_bytes} bytes"
    else:
        return
    raise Fault(f"block {block.height} is invalid: {cause}")


def next_due(state: State) -> int | None:
    """The running time at which an empty block would next have work to do."""
    times = [deadline.due for deadline in state.ledger.scan(Deadline, limit=1)]
    if (release := unbonding.next_due(state.ledger, state.parameters)) is not None:
        times.append(release)
    if upgrades.start_height(state.ledger, state.genesis, state.version.number + 1) is not None:
        times.append(state.now + _UPGRADE_PACE_MS)
    return min(times, default=None)


def _run(
    state: State, budget: Budget, raws: list[bytes], verified: Mapping[bytes, Verified]
) -> list[Outcome]:
    """Transactions past the budget are skipped, and may come again in a later block."""
    outcomes: list[Outcome] = []
    for start in range(0, len(raws), _VERIFIED_AT_ONCE):
        batch = raws[start : start + _VERIFIED_AT_ONCE]
        fresh = transactions.verify_each((r for r in batch if r not in verified), state.chain_id)
        for raw in batch:
            if not budget.admit(raw):
                return outcomes + [SKIPPED] * (len(raws) - len(outcomes))
            outcomes.append(_outcome(state, verified.get(raw) or fresh[raw]))
    return outcomes


def _outcome(state: State, transaction: Verified | Rejected) -> Outcome:
    if isinstance(transaction, Rejected):
        return transaction
    try:
        # Before the receipt is looked for, since that of an expired transaction may be pruned.
        execution.check_body(state, transaction)
        return state.ledger.get(Receipt, transaction.id) or execution.execute(state, transaction)
    except Rejected as rejected:
        return Rejected(rejected.reason, str(rejected))  # without the frames that it holds


def _finish(state: State, previous: bytes, block: StoredBlock) -> Head:
    writes, root = state.version.commit(state), merkle.root(state.ledger)
    state_hash = hashing.state_hash(previous, state.time, state.now, writes, root)
    head = Head(block.height, state.time, state.now, writes, root, state_hash)
    # After hashing: the state must not depend on how an engine wraps its blocks.
    state.ledger.put(head)
    state.ledger.put(block)
    return head
