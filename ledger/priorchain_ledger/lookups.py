"""Questions about all of a role's seats, which SQLite answers in one statement.

A transaction may need these only to be refused, and a record for each seat would make that cost as
much as thirty transfers. Each answer comes as one JSON value, since rows take twice as long.

A statement bypasses the checksum that reading a record checks. So each function says what keeps a
damaged row from being believed.
"""

import json
from collections.abc import Sequence

from priorchain_ledger.errors import Fault, Rejected
from priorchain_ledger.ledger import Committed, Ledger
from priorchain_ledger.money import Pool, held
from priorchain_ledger.records import BasisPart, Holding, NodeSeat, Seat, Turn
from priorchain_ledger.values import Address

_STAKES = """
    SELECT json_group_object({holder}, coalesce(amount, 0)) FROM {table}
    LEFT JOIN holding ON holding.owner = {holder} AND pool = 'staked'
"""
_SEAT_STAKES = _STAKES.format(table="seat", holder="address") + "WHERE schema = ? AND role = ?"
_NODE_STAKES = _STAKES.format(table="node_seat", holder="node_seat.owner")
_CREATOR = "SELECT creator FROM definition INDEXED BY definition_by_schema WHERE schema = ?"
_TURNS = "SELECT json_group_array(address) FROM turn WHERE schema = ? AND phase = ? AND status = ?"

# Each (address, stake) that has been read as a record. A damaged row gives a pair that is not here.
_confirmed: set[tuple[str, int]] = set()
_MAX_CONFIRMED = 100_000


def seat_stakes(ledger: Ledger, schema: str, role: int) -> dict[str, int]:
    """The units that each holder of a seat has staked, by address, in no order."""
    return _stakes(ledger, _SEAT_STAKES, Seat, (schema, role))


def node_stakes(ledger: Ledger) -> dict[str, int]:
    """The same, for the owners of the seated nodes."""
    return _stakes(ledger, _NODE_STAKES, NodeSeat, ())


def weakest(stakes: dict[str, int]) -> tuple[int, str]:
    """The least stake, and the first address that has it."""
    return min(zip(stakes.values(), stakes, strict=True))


def count_turns(ledger: Ledger, schema: str, phase: int, status: int) -> int:
    """Read the records before acting on a count that is not the one expected."""
    written = ledger.writes[Turn]
    committed = json.loads(ledger.committed.select(_TURNS, schema, phase, status)[0][0])
    standing = sum((schema, phase, address) not in written for address in committed)
    return standing + sum(t.status == status for t in ledger.drafted(Turn, schema, phase).values())


def has_basis_part(ledger: Ledger, part: bytes) -> bool:
    """Without reading its half megabyte. Reading the record would trust the same index."""
    statement = "SELECT 1 FROM basis_part WHERE id = ?"
    return (part,) in ledger.writes[BasisPart] or bool(ledger.committed.select(statement, part))


def creator_of(ledger: Committed, schema: str) -> Address:
    """Without the half megabyte of definition beside it. An address has a checksum of its own."""
    ((creator,),) = ledger.select(_CREATOR, schema)
    try:
        return Address.parse(creator)
    except Rejected as error:
        raise Fault(f"the ledger is damaged: the creator of {schema}: {error}") from error


def end_of_block(ledger: Committed, height: int, size: int) -> bytes:
    """The last bytes of a stored block. The caller must check them against a signature."""
    rows = ledger.select("SELECT substr(data, ?) FROM block WHERE height = ?", -size, height)
    return rows[0][0] if rows and isinstance(rows[0][0], bytes) else b""


def _stakes(
    ledger: Ledger, statement: str, kind: type[Seat | NodeSeat], prefix: Sequence[object]
) -> dict[str, int]:
    stakes: dict[str, int] = json.loads(ledger.committed.select(statement, *prefix)[0][0])
    if not _confirmed.issuperset(stakes.items()):
        _confirm(ledger.committed, stakes, kind, prefix)
    if written := ledger.writes[kind]:
        stakes = {h: stake for h, stake in stakes.items() if (*prefix, h) not in written}
        for *_, holder in ledger.drafted(kind, *prefix):
            holding = ledger.get_committed_once(Holding, holder, Pool.STAKED)
            stakes[holder] = holding.amount if holding else 0
    holdings, staked = ledger.writes[Holding], Pool.STAKED.value
    return stakes | {h: holdings[h, staked].amount for h in stakes if (h, staked) in holdings}


def _confirm(
    ledger: Committed, stakes: dict[str, int], kind: type[Seat | NodeSeat], prefix: Sequence[object]
) -> None:
    if len(_confirmed) > _MAX_CONFIRMED:
        _confirmed.clear()
    for holder, stake in [pair for pair in stakes.items() if pair not in _confirmed]:
        if not ledger.get(kind, *prefix, holder) or held(ledger, holder, Pool.STAKED) != stake:
            raise Fault(f"the ledger is damaged: it gives two answers about the seat of {holder}")
        _confirmed.add((holder, stake))
