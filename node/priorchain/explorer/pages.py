"""What the pages about the network, accounts, blocks and transactions show."""

import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from cachetools import LRUCache, cached
from google.protobuf.message import Message

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.readable import document
from priorchain.chain.transactions import transaction_id
from priorchain.explorer.charts import shares
from priorchain.explorer.visit import PAGE_SIZE, Visit, Who, is_number
from priorchain.views import records as views
from priorchain.views.paging import read_page
from priorchain_ledger import Address, Reason, Rejected, records
from priorchain_ledger.money import BURNED, Pool, held

Values = dict[str, Any]
_RECENT = 8
_SHOWN = 128


@dataclass(frozen=True)
class Sent:
    """A transaction in a block. One that did not run there has no receipt, and may be forged."""

    id: str
    height: int
    size: int
    receipt: records.Receipt | None = None
    sender: Who | None = None
    operator: str = ""
    kind: str = ""
    fields: Values | None = None


def network(visit: Visit) -> Values:
    ledger = visit.ledger
    stakes = {s.owner: held(ledger, s.owner, Pool.STAKED) for s in ledger.scan(records.NodeSeat)}
    return {
        "head": ledger.head(),
        "burned": held(ledger, *BURNED),
        "nodes": shares([(visit.who(owner), stake) for owner, stake in stakes.items()]),
        "recent": list(islice(_latest(visit, ledger.head().height + 1), _RECENT)),
    }


def accounts(visit: Visit) -> Values:
    found, token = views.accounts(visit.ledger, visit.genesis.parameters, visit.page())
    return {"accounts": found, "next_page": token}


def account(visit: Visit) -> Values:
    ledger, address = visit.ledger, Address.parse(visit.given["address"])
    payouts, token = read_page(ledger, visit.page(), records.Payout, address, descending=True)
    seats = ledger.scan(records.Seat, where={"address": address}, limit=100)
    return {
        "account": views.account(ledger, visit.genesis.parameters, address),
        "seats": [document(views.seat(ledger, seat)) for seat in seats],
        "payouts": [document(views.payout(payout)) for payout in payouts],
        "next_page": token,
    }


def blocks(visit: Visit) -> Values:
    heads, token = read_page(visit.ledger, visit.page(), records.Head, descending=True)
    counts = [_count(visit, head) for head in heads]
    return {"blocks": list(zip(heads, counts, strict=True)), "next_page": token}


def block(visit: Visit) -> Values:
    height, skip = visit.number("height") or 0, visit.number("skip") or 0
    if (head := visit.ledger.get(records.Head, height)) is None:
        raise Rejected(Reason.NOT_FOUND, f"there is no block {height} yet")
    raws, end = _raws(visit, height), skip + PAGE_SIZE
    return {
        "head": head,
        "count": len(raws),
        "transactions": [_sent(visit, height, raw) for raw in raws[skip:end]],
        "next_skip": end if end < len(raws) else None,
    }


def transactions(visit: Visit) -> Values:
    before = visit.number("before") or visit.ledger.head().height + 1
    found = list(islice(_latest(visit, before), PAGE_SIZE))
    return {"transactions": found, "before": found[-1].height if len(found) == PAGE_SIZE else None}


def transaction(visit: Visit) -> Values:
    wanted = _hash(visit.given["id"])
    if (receipt := visit.ledger.get(records.Receipt, wanted)) is None:
        raise Rejected(Reason.NOT_FOUND, f"no transaction {visit.given['id']:.64} is committed")
    raw = next(raw for raw in _raws(visit, receipt.height) if transaction_id(_body(raw)) == wanted)
    return {"sent": _sent(visit, receipt.height, raw)}


def find(visit: Visit) -> Values:
    """Where the search box leads."""
    text = visit.given.get("q", "").strip()
    if visit.ledger.get(records.Progress, text):
        return {"url": f"/schemas/{text}"}
    if _hash(text):
        return {"url": f"/transactions/{text}"}
    if is_number(text):
        return {"url": f"/blocks/{text}"}
    if text.startswith("pc1"):
        return {"url": f"/accounts/{Address.parse(text)}"}
    if name := visit.ledger.get(records.Name, text):
        return {"url": f"/accounts/{name.address}"}
    cause = f"{text!r:.80} is no schema, name, address, height or transaction id"
    raise Rejected(Reason.NOT_FOUND, cause)


def _latest(visit: Visit, before: int) -> Iterator[Sent]:
    """Transactions below a height, newest first."""
    used = {"has_transactions": True}
    while found := visit.ledger.scan(
        records.StoredBlock, where=used, after=(before,), descending=True, limit=1
    ):
        before = found[0].height
        for raw in reversed(pb.Block.FromString(found[0].data).transactions):
            yield _sent(visit, before, raw)


def _raws(visit: Visit, height: int) -> list[bytes]:
    (stored,) = visit.ledger.scan(records.StoredBlock, height)
    return list(pb.Block.FromString(stored.data).transactions) if stored.has_transactions else []


@cached(LRUCache(4_096), key=lambda visit, head: head.state_hash, lock=threading.Lock())
def _count(visit: Visit, head: records.Head) -> int:
    """It reads the whole block, and an open page asks again every second."""
    return len(_raws(visit, head.height))


def _fields(action: Message) -> Values:
    """Pages show only the start of a prior or a definition."""
    for field, value in action.ListFields():
        if isinstance(value, bytes | str):
            setattr(action, field.name, value[:_SHOWN])
    return document(action)


def _sent(visit: Visit, height: int, raw: bytes) -> Sent:
    data = _body(raw)
    id = transaction_id(data)
    receipt = visit.ledger.get(records.Receipt, id)
    if receipt is None or receipt.height != height:
        return Sent(id.hex(), height, len(raw))
    body = pb.Body.FromString(data)
    kind, signer = body.action.WhichOneof("kind"), Address.of(body.signer)
    operator = "" if signer == body.account else signer
    fields = _fields(getattr(body.action, kind)) if kind else {}
    return Sent(
        id.hex(), height, len(raw), receipt, visit.who(body.account), operator, kind or "", fields
    )


def _body(raw: bytes) -> bytes:
    try:
        return wire.decode(pb.Transaction, raw).body
    except Rejected:  # a block may hold anything
        return b""


def _hash(text: str) -> bytes:
    return bytes.fromhex(text) if re.fullmatch("[0-9a-fA-F]{64}", text) else b""
