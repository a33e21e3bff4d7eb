"""The index of closed rounds: each one in brief, the lost bonds, and each member's record."""

import json
import time
from collections import Counter
from sqlite3 import Connection
from typing import NamedTuple

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.standings import Standing, standings_in
from priorchain_ledger.records import ClosedRound
from priorchain_ledger.store import Snapshot

TABLES = """
    CREATE TABLE round (
        schema TEXT, number INTEGER, outcome TEXT, gain INTEGER, total INTEGER,
        counted INTEGER, seats INTEGER, burned INTEGER, undone_in INTEGER,
        PRIMARY KEY (schema, number)
    ) WITHOUT ROWID;
    CREATE TABLE loss (
        schema TEXT, round INTEGER, address TEXT, offence INTEGER, burned INTEGER,
        PRIMARY KEY (schema, round, address)
    ) WITHOUT ROWID;
    CREATE TABLE member (
        schema TEXT, address TEXT, earned REAL, sums TEXT, PRIMARY KEY (schema, address)
    ) WITHOUT ROWID;
    CREATE INDEX member_by_pay ON member (schema, earned DESC, address);
"""
_LATER = "WHERE schema = ? AND number > ? ORDER BY number"


class Summary(NamedTuple):
    schema: str
    number: int
    outcome: str
    gain: int | None  # micro-nats, if the round got as far as an appraisal
    total: int  # the bank's gain after it
    counted: int  # priors with weight
    seats: int  # of agents
    burned: int
    undone_in: int  # the rollback that took it out of the bank, or 0


class Loss(NamedTuple):
    schema: str
    round: int
    address: str
    offence: int
    burned: int


def follow(ledger: Snapshot, database: Connection, schema: str, seconds: float) -> bool:
    """Add the rounds that it lacks, for about this long. Returns whether it has them all."""
    deadline, last = time.thread_time() + seconds, summaries(database, schema, count=1)
    for closed in ledger.each(ClosedRound, _LATER, schema, last[0].number if last else 0):
        if time.thread_time() > deadline:
            return False
        _add(database, pb.Round.FromString(closed.data))
    return True


def summaries(
    database: Connection, schema: str, *, count: int, before: int | None = None
) -> list[Summary]:
    """Newest first."""
    statement = "SELECT * FROM round WHERE schema = ? AND number < ? ORDER BY number DESC LIMIT ?"
    below = 2**63 - 1 if before is None else before
    return list(map(Summary._make, database.execute(statement, (schema, below, count))))


def losses(database: Connection, schema: str, count: int) -> list[Loss]:
    statement = "SELECT * FROM loss WHERE schema = ? ORDER BY round DESC, address DESC LIMIT ?"
    return list(map(Loss._make, database.execute(statement, (schema, count))))


def losses_in(record: pb.Round) -> list[Loss]:
    offenders = (turn for turn in record.submissions if turn.burned)
    return [Loss(record.schema, record.number, t.address, t.offence, t.burned) for t in offenders]


def members(database: Connection, schema: str, count: int, skip: int) -> dict[str, Counter[str]]:
    """Each one's sums. Those who earned most are first."""
    order = "ORDER BY earned DESC, address LIMIT ? OFFSET ?"
    statement = f"SELECT address, sums FROM member WHERE schema = ? {order}"
    rows = database.execute(statement, (schema, count, skip))
    return {address: Counter(json.loads(sums)) for address, sums in rows}


def _add(database: Connection, record: pb.Round) -> None:
    is_rollback = record.outcome == pb.OUTCOME_ROLLED_BACK
    builds_on = record.restored_round if is_rollback else record.number - 1
    before = summaries(database, record.schema, count=1, before=builds_on + 1)
    gained = record.aggregate.gain if record.aggregate.accepted else 0
    summary = Summary(
        schema=record.schema,
        number=record.number,
        outcome=wire.label(pb.Outcome.DESCRIPTOR, record.outcome),
        gain=record.aggregate.gain if record.aggregate.HasField("gain") else None,
        total=(before[0].total if before else 0) + gained,
        counted=sum(turn.weight > 0 for turn in record.submissions),
        seats=len(record.submissions),
        burned=sum(turn.burned for turn in record.submissions),
        undone_in=0,
    )
    if is_rollback:
        _mark_undone(database, record)
    database.execute("INSERT INTO round VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", summary)
    database.executemany("INSERT INTO loss VALUES (?, ?, ?, ?, ?)", losses_in(record))
    for standing in standings_in([record]):
        _add_standing(database, record.schema, standing)


def _mark_undone(database: Connection, rollback: pb.Round) -> None:
    """The restored bank is as it was then, so what a later rollback had undone is back in it."""
    names = {"schema": rollback.schema, "to": rollback.restored_round, "now": rollback.number}
    database.execute(
        """UPDATE round SET undone_in = 0
        WHERE schema = :schema AND number <= :to AND undone_in > :to""",
        names,
    )
    database.execute(
        """UPDATE round SET undone_in = :now
        WHERE schema = :schema AND number > :to AND outcome = 'accepted' AND undone_in = 0""",
        names,
    )


def _add_standing(database: Connection, schema: str, standing: Standing) -> None:
    sums = Counter(
        rounds=standing.rounds,
        priors=len(standing.qualities),
        quality=sum(standing.qualities),
        earned=standing.as_agent + standing.as_validator,
        burned=standing.lost,
        forgotten=bool(standing.forgotten_in),
    )
    sums.update({f"unpaid/{cause}": count for cause, count in standing.unpaid.items()})
    sums.update({f"burned/{cause}": units for cause, units in standing.burned.items()})
    key = (schema, standing.address)
    earlier = database.execute("SELECT sums FROM member WHERE schema = ? AND address = ?", key)
    for (text,) in earlier.fetchall():
        sums.update(json.loads(text))
    row = (*key, float(sums["earned"]), json.dumps(sums))
    database.execute("REPLACE INTO member VALUES (?, ?, ?, ?)", row)
