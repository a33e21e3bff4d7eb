"""The nodes' voting power, which follows their stake, and the penalty for double-signing."""

from dataclasses import replace

from priorchain import v1 as pb
from priorchain.protocol.state import State, note_payout
from priorchain_ledger import money
from priorchain_ledger.ledger import Ledger
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Node
from priorchain_ledger.values import UNITS_PER_TOKEN


def punish(state: State, evidence: pb.Evidence) -> None:
    """One offence can yield many pieces of evidence. A node is slashed once, and for good."""
    node = state.ledger.get(Node, evidence.node_key)
    if node is None or node.slashed:
        return
    burned = money.slash(state.ledger, node.owner, state.parameters.double_sign_percent)
    note_payout(state, node.owner, pb.CAUSE_DOUBLE_SIGNING, burned)
    state.ledger.put(replace(node, slashed=True))


def update_power(ledger: Ledger) -> list[Node]:
    """Give each node its stake in whole tokens, and return those whose power changed."""
    nodes = ledger.scan(Node)
    updated = [replace(node, power=_power(ledger, node)) for node in nodes]
    if not any(node.power for node in updated):
        return []  # with no node left the chain would halt, so the last set stays
    changed = [new for new, old in zip(updated, nodes, strict=True) if new != old]
    for node in changed:
        ledger.put(node)
    return changed


def _power(ledger: Ledger, node: Node) -> int:
    return 0 if node.slashed else money.held(ledger, node.owner, Pool.STAKED) // UNITS_PER_TOKEN
