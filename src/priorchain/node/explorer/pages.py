"""What the pages about the network, accounts, blocks and transactions show."""

import re
import threading
from typing import Any

from cachetools import LRUCache, cached

from priorchain.chain.keys import node_id
from priorchain.chain.readable import document
from priorchain.chain.signals import Signal
from priorchain.node.explorer.charts import shares
from priorchain.node.explorer.transactions import described, id_of, latest, raws_at
from priorchain.node.explorer.visit import PAGE_SIZE, Visit
from priorchain.node.protocol import upgrades
from priorchain.node.views import records as views
from priorchain.node.views.paging import MAX_PAGE, read_page
from priorchain_ledger import Address, Reason, Rejected, history, records
from priorchain_ledger.money import BURNED, Pool, held

Values = dict[str, Any]
_RECENT = 8


def network(visit: Visit) -> Values:
    ledger, head = visit.ledger, visit.ledger.head()
    stakes = {s.owner: held(ledger, s.owner, Pool.STAKED) for s in ledger.scan(records.NodeSeat)}
    return {
        "head": head,
        "burned": held(ledger, *BURNED),
        "upgrade": upgrades.describe(ledger, visit.genesis, head.height),
        "nodes": shares([(visit.who(owner), stake) for owner, stake in stakes.items()]),
        "jailed": ledger.scan(records.Jail, limit=MAX_PAGE),
        "recent": latest(visit, _RECENT)[0],
    }


def accounts(visit: Visit) -> Values:
    found, token = views.accounts(visit.ledger, visit.genesis.parameters, visit.page())
    return {"accounts": found, "next_page": token}


def account(visit: Visit) -> Values:
    ledger, address = visit.ledger, Address.parse(visit.given["address"])
    found = views.account(ledger, visit.genesis.parameters, address)
    payouts, token = read_page(ledger, visit.page(), records.Payout, address, descending=True)
    seats = ledger.scan(records.Seat, where={"address": address}, limit=MAX_PAGE)
    signals = {operator: Signal.read(Address(operator)) for operator in found.operators}
    seat = ledger.get(records.NodeSeat, address) or ledger.get(records.Jail, address)
    node = seat and ledger.get(records.Node, node_id(seat.public_key))
    sent, place = latest(visit, PAGE_SIZE, address)
    return {
        "account": found,
        "node": node and views.node(ledger, node),
        "operators": [operator for operator, signal in signals.items() if not signal],
        "signals": [signal for signal in signals.values() if signal],
        "seats": [document(views.seat(ledger, seat)) for seat in seats],
        "payouts": [(payout.key(), document(views.payout(payout))) for payout in payouts],
        "next_page": token,
        "transactions": sent,
        "place": place,
    }


def blocks(visit: Visit) -> Values:
    heads, token = read_page(visit.ledger, visit.page(), records.Head, descending=True)
    earliest = history.earliest_height(visit.ledger)
    kept = [(head, _count(visit, head)) for head in heads if head.height >= earliest]
    return {"blocks": kept, "next_page": token if len(kept) == len(heads) else ""}


def block(visit: Visit) -> Values:
    height, skip = visit.number("height") or 0, visit.number("skip") or 0
    if height < history.earliest_height(visit.ledger):
        raise history.pruned(visit.ledger, f"block {height}")
    if (head := visit.ledger.get(records.Head, height)) is None:
        raise Rejected(Reason.NOT_FOUND, f"there is no block {height} yet")
    raws, end = list(enumerate(raws_at(visit, height))), skip + PAGE_SIZE
    return {
        "head": head,
        "begins": [era.version for era in visit.ledger.scan(records.Era) if era.since == height],
        "count": len(raws),
        "transactions": [described(visit, height, *entry) for entry in raws[skip:end]],
        "next_skip": end if end < len(raws) else None,
    }


def transactions(visit: Visit) -> Values:
    found, place = latest(visit, PAGE_SIZE)
    return {"transactions": found, "place": place}


def transaction(visit: Visit) -> Values:
    text = visit.given["id"]
    wanted = bytes.fromhex(text) if re.fullmatch("[0-9a-fA-F]{64}", text) else b""
    if (receipt := visit.ledger.get(records.Receipt, wanted)) is None:
        if wanted and history.earliest_height(visit.ledger):
            raise history.pruned(visit.ledger, f"transaction {text}, if there was one,")
        raise Rejected(Reason.NOT_FOUND, f"no transaction {text:.64} is committed")
    raws = enumerate(raws_at(visit, receipt.height))
    index, raw = next(entry for entry in raws if id_of(entry[1]) == wanted)
    return {"sent": described(visit, receipt.height, index, raw)}


@cached(LRUCache(4_096), key=lambda visit, head: head.state_hash, lock=threading.Lock())
def _count(visit: Visit, head: records.Head) -> int:
    """It reads the whole block, and an open page asks again every second."""
    return len(raws_at(visit, head.height))
