"""Transactions as the pages list them: those of a block, the latest, and an account's."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from google.protobuf.message import Message

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.readable import change_in_words, document
from priorchain.chain.signals import Signal
from priorchain.chain.transactions import transaction_id
from priorchain.node.explorer.visit import Visit, Who
from priorchain_ledger import Address, Rejected, history, records

_SHOWN = 128
# No index leads from an account to its transactions, since each block would pay for it. Addresses
# are plain text in a block, so a page searches this much, and links to the rest.
_SEARCHED_BLOCKS, _SEARCHED_BYTES = 2_000, 16 * 2**20
_USED = "FROM block WHERE has_transactions = 1 AND height BETWEEN ? AND ? ORDER BY height DESC"
_SIZES = f"SELECT height, length(data) {_USED} LIMIT ?"
_MENTIONS = "SELECT instr(data, ?) FROM block WHERE height = ?"


@dataclass(frozen=True)
class Sent:
    """A transaction in a block. One that did not run there has no receipt, and may be forged."""

    id: str
    height: int
    index: int
    size: int
    receipt: records.Receipt | None = None
    sender: Who | None = None
    operator: str = ""
    kind: str = ""
    fields: dict[str, Any] | None = None


class Place(NamedTuple):
    """A list goes on with what comes before this."""

    before: int  # a height
    position: int  # in that block


def latest(visit: Visit, count: int, address: str = "") -> tuple[list[Sent], Place | None]:
    """Newest first, from the visit's place on, and the place to go on from."""
    start = Place(
        visit.number("before") or visit.ledger.head().height + 1, visit.number("position") or 0
    )
    heights, rest = _heights(visit, start)
    found: list[Sent] = []
    for sent in _newest_first(visit, heights, start, address.encode()):
        if len(found) == count:
            return found, Place(found[-1].height, found[-1].index)
        found.append(sent)
    return found, rest


def raws_at(visit: Visit, height: int) -> list[bytes]:
    history.require_height(visit.ledger, height, f"block {height}")
    (stored,) = visit.ledger.scan(records.StoredBlock, height)
    return list(pb.Block.FromString(stored.data).transactions) if stored.has_transactions else []


def id_of(raw: bytes) -> bytes:
    return transaction_id(_body(raw))


def described(visit: Visit, height: int, index: int, raw: bytes) -> Sent:
    data = _body(raw)
    id = transaction_id(data)
    receipt, where = visit.ledger.get(records.Receipt, id), (id.hex(), height, index, len(raw))
    if receipt is None or receipt.height != height:
        return Sent(*where)
    body = pb.Body.FromString(data)
    kind: str = body.action.WhichOneof("kind") or ""
    signer = Address.of(body.signer)
    operator = "" if signer == body.account else signer
    fields = _fields(getattr(body.action, kind)) if kind else {}
    if kind == "authorise" and not receipt.reason:
        signal = Signal.read(Address(body.action.authorise.operator))
        kind, fields = ("signal", signal._asdict()) if signal else (kind, fields)
    return Sent(*where, receipt, visit.who(body.account), operator, kind, fields)


def _heights(visit: Visit, start: Place) -> tuple[list[int], Place | None]:
    """The blocks that one page may read, and the place after them if there are more."""
    span = history.earliest_height(visit.ledger), start.before - (start.position == 0)
    heights, total = list[int](), 0
    for height, size in visit.ledger.select(_SIZES, *span, _SEARCHED_BLOCKS + 1):
        if len(heights) == _SEARCHED_BLOCKS or total > _SEARCHED_BYTES:
            return heights, Place(heights[-1], 0)
        heights.append(height)
        total += size
    return heights, None


def _newest_first(visit: Visit, heights: list[int], start: Place, text: bytes) -> Iterator[Sent]:
    for height in heights:
        if text and not visit.ledger.select(_MENTIONS, text, height)[0][0]:
            continue
        for index, raw in reversed(list(enumerate(raws_at(visit, height)))):
            if (height, index) < start and text in raw:
                yield described(visit, height, index, raw)


def _fields(action: Message) -> dict[str, Any]:
    """Pages show only the start of a prior or a definition."""
    if isinstance(action, pb.Propose):
        change = change_in_words(action.change)
        return {"schema": action.schema, "number": action.number, "change": change}
    for field, value in action.ListFields():
        if isinstance(value, bytes | str):
            setattr(action, field.name, value[:_SHOWN])
    return document(action)


def _body(raw: bytes) -> bytes:
    try:
        return wire.decode(pb.Transaction, raw).body
    except Rejected:  # a block may hold anything
        return b""
