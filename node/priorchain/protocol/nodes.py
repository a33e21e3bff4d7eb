"""Nodes: their seats, their voting power, and the penalty for double-signing."""

from dataclasses import replace

from priorchain import v1 as pb
from priorchain.chain.genesis import voting_power
from priorchain.chain.keys import node_id, verifies
from priorchain.chain.transactions import node_consent
from priorchain.protocol.state import State, note_payout
from priorchain_ledger import Address, Amount, Reason, Rejected, lookups, money
from priorchain_ledger.ledger import Ledger, Reader
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Node, NodeSeat, Power


def register(state: State, owner: Address, request: pb.RegisterNode) -> None:
    ledger, key = state.ledger, request.node_key
    if not verifies(key, request.signature, node_consent(state.chain_id, owner)):
        raise Rejected(Reason.BAD_SIGNATURE, f"the node's key did not sign for {owner}")
    known, current = ledger.get(Node, node_id(key)), ledger.get(NodeSeat, owner)
    if known and known.slashed:
        raise Rejected(Reason.NOT_AUTHORISED, "this node key double-signed, and is barred for good")
    if known and (known.owner != owner or current == NodeSeat(owner, key)):
        raise Rejected(
            Reason.ALREADY_EXISTS, f"this node key is already registered to {known.owner}"
        )
    stake = _stake(ledger, owner)
    if not voting_power(stake):
        raise Rejected(Reason.STAKE_TOO_LOW, f"a node needs a stake of 1; the stake is {stake}")
    if current is None:
        _make_room(state, stake)
    seat(ledger, owner, key)


def seat(ledger: Ledger, owner: Address, key: bytes) -> None:
    """An account has one seat, so its stake counts once."""
    ledger.put(Node(node_id(key), key, owner))
    ledger.put(NodeSeat(owner, key))


def punish(state: State, evidence: pb.Evidence) -> None:
    """One offence can yield many pieces of evidence. A node is slashed once, and for good."""
    node = state.ledger.get(Node, evidence.node_id.hex())
    if node is None or node.slashed:
        return
    burned = money.slash(state.ledger, node.owner, state.parameters.double_sign_percent)
    note_payout(state, node.owner, pb.CAUSE_DOUBLE_SIGNING, burned)
    state.ledger.put(replace(node, slashed=True))
    if state.ledger.get(NodeSeat, node.owner) == NodeSeat(node.owner, node.public_key):
        state.ledger.delete(NodeSeat, node.owner)


def update_power(ledger: Ledger) -> list[Power]:
    """Return what to tell the engine: the difference from what it was last told.

    So no key appears twice and no stranger is removed, either of which would halt it for good.
    """
    told = {entry.public_key: entry.power for entry in ledger.scan(Power)}
    wanted = {s.public_key: voting_power(_stake(ledger, s.owner)) for s in ledger.scan(NodeSeat)}
    if not any(wanted.values()):
        return []  # an empty set would halt it too, so the last one stays
    changes = [
        Power(key, wanted.get(key, 0))
        for key in sorted(told | wanted)
        if wanted.get(key, 0) != told.get(key, 0)
    ]
    for change in changes:
        if change.power:
            ledger.put(change)
        else:
            ledger.delete(Power, change.public_key)
    return changes


def _make_room(state: State, stake: Amount) -> None:
    stakes = lookups.node_stakes(state.ledger)
    if len(stakes) < state.parameters.max_nodes:
        return
    least, weakest = lookups.weakest(stakes)
    if stake <= least:
        cause = f"every node seat is taken: a stake of more than {Amount(least)} would get one"
        raise Rejected(Reason.STAKE_TOO_LOW, cause)
    state.ledger.delete(NodeSeat, weakest)


def _stake(ledger: Reader, owner: Address) -> Amount:
    return money.held(ledger, owner, Pool.STAKED)
