"""Nodes: their seats, their voting power, jail, and the penalty for double-signing."""

from dataclasses import replace

from priorchain import v1 as pb
from priorchain.chain.genesis import voting_power
from priorchain.chain.keys import node_id, verifies
from priorchain.chain.transactions import node_consent
from priorchain.node.protocol.state import State, note_payout
from priorchain_ledger import Address, Amount, Reason, Rejected, lookups, money
from priorchain_ledger.ledger import Ledger, Reader
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Jail, Node, NodeSeat, Power


def register(state: State, owner: Address, request: pb.RegisterNode) -> None:
    ledger, key = state.ledger, request.node_key
    if not verifies(key, request.signature, node_consent(state.chain_id, owner)):
        raise Rejected(Reason.BAD_SIGNATURE, f"the node's key did not sign for {owner}")
    known, current = ledger.get(Node, node_id(key)), ledger.get(NodeSeat, owner)
    _require_honest(known)
    if known and (known.owner != owner or current == NodeSeat(owner, key)):
        raise Rejected(
            Reason.ALREADY_EXISTS, f"this node key is already registered to {known.owner}"
        )
    _take_seat(state, owner, key)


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


def jail(state: State, key: bytes) -> None:
    """It loses its seat, and its owner loses nothing."""
    (node,) = state.ledger.scan(Node, node_id(key))
    if state.ledger.get(NodeSeat, node.owner) == NodeSeat(node.owner, key):
        state.ledger.delete(NodeSeat, node.owner)
        state.ledger.put(Jail(node.owner, key, state.height))


def unjail(state: State, owner: Address) -> None:
    jailed = state.ledger.get(Jail, owner)
    if jailed is None:
        raise Rejected(Reason.NOT_FOUND, f"{owner} has no node in jail")
    _require_honest(state.ledger.get(Node, node_id(jailed.public_key)))
    _take_seat(state, owner, jailed.public_key)


def update_power(ledger: Ledger) -> list[Power]:
    """Give each node the power of its owner's stake, at once."""
    wanted = staked_power(ledger)
    if not any(wanted.values()):
        return []  # an empty set would halt the engine, so the last one stays
    return tell(ledger, told_power(ledger), wanted)


def staked_power(ledger: Reader) -> dict[bytes, int]:
    return {s.public_key: voting_power(_stake(ledger, s.owner)) for s in ledger.scan(NodeSeat)}


def told_power(ledger: Reader) -> dict[bytes, int]:
    return {entry.public_key: entry.power for entry in ledger.scan(Power)}


def tell(ledger: Ledger, told: dict[bytes, int], power: dict[bytes, int]) -> list[Power]:
    """Return what to tell the engine: the difference from what it was last told.

    So no key appears twice and no stranger is removed, either of which would halt it for good.
    """
    changes = [
        Power(key, power.get(key, 0))
        for key in sorted(told | power)
        if power.get(key, 0) != told.get(key, 0)
    ]
    for change in changes:
        if change.power:
            ledger.put(change)
        else:
            ledger.delete(Power, change.public_key)
    return changes


def _require_honest(node: Node | None) -> None:
    if node and node.slashed:
        raise Rejected(Reason.NOT_AUTHORISED, "this node key double-signed, and is barred for good")


def _take_seat(state: State, owner: Address, key: bytes) -> None:
    ledger, stake = state.ledger, _stake(state.ledger, owner)
    if not voting_power(stake):
        raise Rejected(Reason.STAKE_TOO_LOW, f"a node needs a stake of 1; the stake is {stake}")
    if ledger.get(NodeSeat, owner) is None:
        _make_room(state, stake)
    if ledger.get(Jail, owner):
        ledger.delete(Jail, owner)
    seat(ledger, owner, key)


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
