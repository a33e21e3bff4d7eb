"""What the pages about accounts show."""

from collections import defaultdict
from typing import Any

from priorchain.chain.keys import node_id
from priorchain.chain.readable import document
from priorchain.chain.signals import Signal
from priorchain.node.explorer import transactions
from priorchain.node.explorer.index import blocks
from priorchain.node.explorer.visit import Visit
from priorchain.node.views import records as views
from priorchain.node.views.paging import MAX_PAGE, read_page
from priorchain_ledger import Address, Reason, Rejected, records
from priorchain_ledger.money import Pool

Values = dict[str, Any]


def accounts(visit: Visit) -> Values:
    page, token = read_page(visit.ledger, visit.page(), records.Holding, where={"pool": Pool.FREE})
    pools = {holding.owner: defaultdict[str, int](int) for holding in page}
    for owner, pool, amount, _ in views.rows_of(visit.ledger, records.Holding, list(pools)):
        pools[owner][pool] = amount
    visit.look_up(pools)
    return {"accounts": pools, "next_page": token}


def account(visit: Visit) -> Values:
    ledger, address = visit.ledger, _address(visit, visit.given["address"])
    found = views.account(ledger, visit.genesis.parameters, address)
    seats = ledger.scan(records.Seat, where={"address": address}, limit=MAX_PAGE)
    signals = {operator: Signal.read(Address(operator)) for operator in found.operators}
    seat = ledger.get(records.NodeSeat, address) or ledger.get(records.Jail, address)
    node = seat and ledger.get(records.Node, node_id(seat.public_key))
    sums, reach = blocks.totals(visit.index, address), blocks.reach(visit.index)
    owned = found.balance + found.staked + found.unbonding + found.bonded
    return transactions.statement(visit, address) | {
        "account": found,
        "node": node and views.node(ledger, node),
        "operators": [operator for operator, signal in signals.items() if not signal],
        "signals": [signal for signal in signals.values() if signal],
        "seats": [document(views.seat(ledger, seat)) for seat in seats],
        "unbonding_since": _unbonding_since(visit, address),
        "first_counted": reach.first,
        "opening": owned - sums.total(),
        "sums": sums.most_common(),
    }


def _unbonding_since(visit: Visit, address: Address) -> set[int]:
    rows = visit.ledger.select("SELECT since FROM unbonding WHERE owner = ?", address)
    return {since for (since,) in rows}


def _address(visit: Visit, given: str) -> Address:
    if given.startswith("pc1"):
        return Address.parse(given)
    if (name := visit.ledger.get(records.Name, given.lower())) is None:
        raise Rejected(Reason.NOT_FOUND, f"nobody is registered as {given!r:.60}")
    return name.address
