"""The index of blocks: each transaction in brief, and each account's statement."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from sqlite3 import Connection
from typing import Any, NamedTuple

from google.protobuf.message import Message

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.genesis import Genesis
from priorchain.chain.readable import change_in_words, document
from priorchain.chain.signals import Signal
from priorchain.chain.transactions import transaction_id
from priorchain.node.protocol import upgrades
from priorchain.node.views import records as views
from priorchain_ledger import Address, Rejected
from priorchain_ledger.records import Head, Payout, Receipt, StoredBlock
from priorchain_ledger.store import Snapshot

TABLES = """
    CREATE TABLE sent (
        height INTEGER, position INTEGER, id BLOB, size INTEGER,
        account TEXT, operator TEXT, kind TEXT, fields TEXT, fee INTEGER, reason TEXT,
        PRIMARY KEY (height, position)
    ) WITHOUT ROWID;
    CREATE INDEX sent_by_id ON sent (substr(id, 1, 6));
    CREATE TABLE line (
        address TEXT, height INTEGER, position INTEGER, time INTEGER, running_time INTEGER, id BLOB,
        cause TEXT, change INTEGER, moved INTEGER, fee INTEGER, reason TEXT,
        other TEXT, schema TEXT, round INTEGER,
        PRIMARY KEY (address, height, position)
    ) WITHOUT ROWID;
    CREATE INDEX line_by_height ON line (height);
    CREATE TABLE total (address TEXT PRIMARY KEY, sums TEXT) WITHOUT ROWID;
"""
EVERYONE = ""  # in place of an address, for what the whole network has burned
FEES = "fees"

_SHOWN = 128  # characters of a prior or a definition
_FIRST_PAYOUT = 1_000_000  # a position after those of a block's transactions
_FORGOTTEN_AT_ONCE = 16  # blocks


class Reach(NamedTuple):
    first: int  # the height from which the totals count
    last: int
    state_hash: bytes | None


class Sent(NamedTuple):
    """A transaction in a block. One that did not run there has no account, and may be forged."""

    height: int
    position: int
    id: bytes
    size: int
    account: str = ""
    operator: str = ""
    kind: str = ""
    fields: str = "{}"  # as JSON
    fee: int = 0
    reason: str = ""


class Line(NamedTuple):
    """A line of an account's statement."""

    address: str
    height: int
    position: int
    time: int
    running_time: int
    id: bytes = b""  # of its transaction; a payout has none
    cause: str = ""
    change: int = 0  # in what the account owns, apart from the fee
    moved: int = 0  # into its stake, or out of it
    fee: int = 0
    reason: str = ""
    other: str = ""
    schema: str = ""
    round: int = 0


def reach(database: Connection) -> Reach:
    return Reach(*database.execute("SELECT * FROM reach").fetchone())


def totals(database: Connection, address: str) -> Counter[str]:
    """Signed units, by cause. They are JSON, since a sum can outgrow SQLite's integers."""
    found = database.execute("SELECT sums FROM total WHERE address = ?", [address]).fetchone()
    return Counter(json.loads(found[0]) if found else {})


def add(ledger: Snapshot, database: Connection, genesis: Genesis, head: Head) -> None:
    sent, lines = list[Sent](), list(_payout_lines(ledger, head))
    for one, action in _transactions(ledger, genesis, head.height):
        sent.append(one)
        if action is not None:
            lines += _transaction_lines(head, one, action)
    database.executemany(f"INSERT INTO sent VALUES ({_marks(Sent)})", sent)
    database.executemany(f"INSERT INTO line VALUES ({_marks(Line)})", lines)
    _add_to_totals(database, lines)
    database.execute("UPDATE reach SET last = ?, state_hash = ?", (head.height, head.state_hash))


def forget_below(database: Connection, earliest: int) -> bool:
    """Some of what the node has pruned. The totals stay. Returns whether there was any."""
    deleted = 0
    for table in ("sent", "line"):
        below = f"min(?, (SELECT min(height) FROM {table}) + {_FORGOTTEN_AT_ONCE})"
        statement = f"DELETE FROM {table} WHERE height < {below}"
        deleted += database.execute(statement, [earliest]).rowcount
    return deleted > 0


def _transactions(
    ledger: Snapshot, genesis: Genesis, height: int
) -> Iterator[tuple[Sent, pb.Action | None]]:
    (stored,) = ledger.scan(StoredBlock, height)
    block = pb.Block.FromString(stored.data)
    if upgrades.is_fence(block, genesis):
        return
    seen = set[bytes]()
    for position, raw in enumerate(block.transactions):
        data = _body(raw)
        sent = Sent(height, position, transaction_id(data), len(raw))
        receipt = ledger.get(Receipt, sent.id)
        if receipt is None or receipt.height != height or sent.id in seen:
            yield sent, None
        else:
            seen.add(sent.id)
            body = pb.Body.FromString(data)
            yield _described(sent, body, receipt), body.action


def _described(sent: Sent, body: pb.Body, receipt: Receipt) -> Sent:
    kind: str = body.action.WhichOneof("kind") or ""
    fields = _fields(getattr(body.action, kind)) if kind else {}
    if kind == "authorise" and not receipt.reason:
        signal = Signal.read(Address(body.action.authorise.operator))
        kind, fields = ("signal", signal._asdict()) if signal else (kind, fields)
    signer = Address.of(body.signer)
    return sent._replace(
        account=body.account,
        operator="" if signer == body.account else signer,
        kind=kind,
        fields=json.dumps(fields),
        fee=receipt.fee,
        reason=receipt.reason,
    )


def _transaction_lines(head: Head, sent: Sent, action: pb.Action) -> list[Line]:
    when = (head.height, sent.position, head.time, head.running_time)
    line = Line(sent.account, *when, sent.id, sent.kind, fee=sent.fee, reason=sent.reason)
    if sent.reason:
        return [line]
    match sent.kind:
        case "transfer" if action.transfer.recipient != sent.account:
            recipient, amount = action.transfer.recipient, action.transfer.amount
            received = Line(recipient, *when, sent.id, "received", amount, other=sent.account)
            return [line._replace(cause="sent", change=-amount, other=recipient), received]
        case "fund":
            return [line._replace(change=-action.fund.amount, schema=action.fund.schema)]
        case "stake" | "unstake":
            return [line._replace(moved=getattr(action, sent.kind).amount)]
        case "join" | "leave" | "propose" | "approve" | "seal" | "open" | "pass_round":
            details = getattr(action, sent.kind)
            return [line._replace(schema=details.schema, round=getattr(details, "round", 0))]
    return [line]


def _payout_lines(ledger: Snapshot, head: Head) -> Iterator[Line]:
    payouts = ledger.each(Payout, "WHERE height = ?", head.height)
    for position, entry in enumerate(payouts, _FIRST_PAYOUT):
        payout = views.payout(entry)
        yield Line(
            entry.address,
            *(head.height, position, head.time, head.running_time),
            cause=wire.label(pb.Cause.DESCRIPTOR, entry.cause),
            change=payout.reward - payout.burned,
            schema=entry.schema,
            round=entry.round,
        )


def _add_to_totals(database: Connection, lines: Iterable[Line]) -> None:
    changes = defaultdict[str, Counter[str]](Counter)
    for line in lines:
        if line.change:
            changes[line.address][line.cause] += line.change
        if line.change < 0 and not line.id:
            changes[EVERYONE][line.cause] += line.change
        if line.fee:
            changes[line.address][FEES] -= line.fee
            changes[EVERYONE][FEES] -= line.fee
    for address, sums in changes.items():
        sums.update(totals(database, address))
        database.execute("REPLACE INTO total VALUES (?, ?)", (address, json.dumps(sums)))


def _fields(action: Message) -> dict[str, Any]:
    if isinstance(action, pb.Propose):
        change = change_in_words(action.change)[: 8 * _SHOWN]
        return {"schema": action.schema[:_SHOWN], "number": action.number, "change": change}
    for field, value in action.ListFields():
        if isinstance(value, bytes | str):
            setattr(action, field.name, value[:_SHOWN])
    return document(action)


def _body(raw: bytes) -> bytes:
    try:
        return wire.decode(pb.Transaction, raw).body
    except Rejected:  # a block may hold anything
        return b""


def _marks(row: type[Sent | Line]) -> str:
    return ", ".join("?" * len(row._fields))
