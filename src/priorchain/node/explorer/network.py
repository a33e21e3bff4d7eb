"""What the first page shows of the chain and its nodes."""

from typing import Any, NamedTuple

from priorchain.node.explorer import transactions
from priorchain.node.explorer.charts import fewest_with_a_third
from priorchain.node.explorer.index import blocks
from priorchain.node.explorer.visit import Visit
from priorchain.node.protocol import upgrades
from priorchain.node.views.paging import MAX_PAGE
from priorchain_ledger import records
from priorchain_ledger.money import BURNED, held

_RECENT = 8
_NODES = """
    SELECT node_seat.owner, public_key, amount FROM node_seat
    JOIN holding ON holding.owner = node_seat.owner AND pool = 'staked'
    ORDER BY amount DESC, node_seat.owner
"""


class Node(NamedTuple):
    owner: str
    stake: int
    state: str
    orders: bool


def page(visit: Visit, present: set[bytes] | None) -> dict[str, Any]:
    ledger, head, genesis = visit.ledger, visit.ledger.head(), visit.genesis
    orderer = genesis.node_keys[0] if genesis.engine == "embedded" else None
    nodes = [
        Node(owner, stake, _state(key, present), orders=key == orderer)
        for owner, key, stake in ledger.select(_NODES)
    ]
    visit.look_up(node.owner for node in nodes)
    burned, causes = held(ledger, *BURNED), blocks.totals(visit.index, blocks.EVERYONE)
    causes["earlier causes"] = -burned - causes.total()
    upgrade = upgrades.describe(ledger, genesis, head.height)
    return transactions.latest(visit, _RECENT) | {
        "head": head,
        "burned": burned,
        "burned_for": (-causes).most_common(),
        "upgrade": upgrade,
        "is_upgrading": any(signal.HasField("height") for signal in upgrade.signals),
        "nodes": nodes,
        "third": fewest_with_a_third([node.stake for node in nodes]),
        "jailed": ledger.scan(records.Jail, limit=MAX_PAGE),
    }


def _state(key: bytes, present: set[bytes] | None) -> str:
    if present is None:
        return "unknown"
    return "up" if key in present else "absent"
