"""What the pages about blocks and transactions show."""

import re
from collections.abc import Sequence
from typing import Any, TypeVar

from priorchain.node.explorer.index import blocks as indexed
from priorchain.node.explorer.index.blocks import Line, Sent
from priorchain.node.explorer.visit import PAGE_SIZE, Visit
from priorchain.node.views.paging import MAX_INDEX, read_page
from priorchain_ledger import Reason, Rejected, history, records

Values = dict[str, Any]
Row = TypeVar("Row", Sent, Line)

_COUNT = "SELECT ifnull(max(position) + 1, 0) FROM sent WHERE height = ?"
_BY_ID = "SELECT * FROM sent WHERE substr(id, 1, 6) = ? AND id = ? AND account != ''"
_OLDER = """height >= ? AND (height, position) < (?, ?)
    ORDER BY height DESC, position DESC LIMIT ?"""


def blocks(visit: Visit) -> Values:
    heads, token = read_page(visit.ledger, visit.page(), records.Head, descending=True)
    earliest, reach = history.earliest_height(visit.ledger), indexed.reach(visit.index)
    kept = [head for head in heads if head.height >= earliest]
    return {
        "blocks": [(h, _count(visit, h.height) if h.height <= reach.last else "") for h in kept],
        "next_page": token if len(kept) == len(heads) else "",
    }


def block(visit: Visit) -> Values:
    height, skip = visit.number("height") or 0, visit.number("skip") or 0
    if height < history.earliest_height(visit.ledger):
        raise history.pruned(visit.ledger, f"block {height}")
    if (head := visit.ledger.get(records.Head, height)) is None:
        raise Rejected(Reason.NOT_FOUND, f"there is no block {height} yet")
    statement = "SELECT * FROM sent WHERE height = ? AND position >= ? ORDER BY position LIMIT ?"
    found = list(map(Sent._make, visit.index.execute(statement, (height, skip, PAGE_SIZE))))
    visit.look_up(sent.account for sent in found)
    count, end = _count(visit, height), skip + PAGE_SIZE
    return {
        "head": head,
        "begins": [era.version for era in visit.ledger.scan(records.Era) if era.since == height],
        "count": count,
        "transactions": found,
        "later": {"skip": end} if end < count else None,
    }


def latest(visit: Visit, count: int = PAGE_SIZE) -> Values:
    rows = visit.index.execute(f"SELECT * FROM sent WHERE {_OLDER}", _span(visit, count))
    found, older = _page(list(map(Sent._make, rows)), count)
    visit.look_up(sent.account for sent in found)
    return {"transactions": found, "older": older}


def statement(visit: Visit, address: str) -> Values:
    query = f"SELECT * FROM line WHERE address = ? AND {_OLDER}"
    rows = visit.index.execute(query, (address, *_span(visit, PAGE_SIZE)))
    found, older = _page(list(map(Line._make, rows)), PAGE_SIZE)
    visit.look_up(line.other for line in found)
    return {"lines": found, "older": older}


def transaction(visit: Visit) -> Values:
    text = visit.given["id"]
    wanted = bytes.fromhex(text) if re.fullmatch("[0-9a-fA-F]{64}", text) else b""
    if (receipt := visit.ledger.get(records.Receipt, wanted)) is None:
        if wanted and history.earliest_height(visit.ledger):
            raise history.pruned(visit.ledger, f"transaction {text}, if there was one,")
        raise Rejected(Reason.NOT_FOUND, f"no transaction {text:.64} is committed")
    history.require_height(visit.ledger, receipt.height, f"block {receipt.height}")
    if (row := visit.index.execute(_BY_ID, (wanted[:6], wanted)).fetchone()) is None:
        cause = f"it is in block {receipt.height}, which the explorer has yet to read"
        raise Rejected(Reason.NOT_FOUND, cause)
    (head,) = visit.ledger.scan(records.Head, receipt.height)
    return {"sent": Sent._make(row), "message": receipt.message, "time": head.time}


def _count(visit: Visit, height: int) -> int:
    return int(visit.index.execute(_COUNT, [height]).fetchone()[0])


def _span(visit: Visit, count: int) -> tuple[int, int, int, int]:
    """One row more than a page, to learn whether there is another."""
    before, position = visit.number("before") or MAX_INDEX, visit.number("position") or 0
    return history.earliest_height(visit.ledger), before, position, count + 1


def _page(rows: Sequence[Row], count: int) -> tuple[Sequence[Row], dict[str, int] | None]:
    """The rows to show, and the query of the page that goes on from the last of them."""
    if len(rows) <= count:
        return rows, None
    return rows[:count], {"before": rows[count - 1].height, "position": rows[count - 1].position}
