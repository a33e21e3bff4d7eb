"""The ledger's records, as the messages that queries return."""

import json
from collections.abc import Sequence
from typing import Any

from priorchain import v1 as pb
from priorchain.chain.parameters import Parameters
from priorchain.node.protocol import banks, record, schemas
from priorchain.node.protocol.terms import terms_at
from priorchain.node.views.paging import read_page
from priorchain_ledger import Address, Reason, Rejected, lookups
from priorchain_ledger.money import Pool, held
from priorchain_ledger.records import (
    ClosedRound,
    Holding,
    Identity,
    Jail,
    Life,
    Name,
    Node,
    OpenRound,
    Operator,
    Payout,
    Power,
    Progress,
    Record,
    Seat,
    Unbonding,
)
from priorchain_ledger.store import Snapshot


def account(ledger: Snapshot, parameters: Parameters, address: Address) -> pb.Account:
    return _accounts(ledger, parameters, [address])[0]


def accounts(
    ledger: Snapshot, parameters: Parameters, page: pb.Page
) -> tuple[list[pb.Account], str]:
    # Every account has held a free balance at some time, and the row stays.
    holdings, token = read_page(ledger, page, Holding, where={"pool": Pool.FREE})
    return _accounts(ledger, parameters, [holding.owner for holding in holdings]), token


def _accounts(ledger: Snapshot, parameters: Parameters, addresses: list[str]) -> list[pb.Account]:
    """With one statement for each table, however many they are."""
    found = {address: pb.Account(address=address) for address in addresses}
    wait = parameters.unbonding_ms - ledger.head().running_time
    for address, name, *_ in rows_of(ledger, Identity, addresses):
        found[address].name = name
    for owner, pool, amount, _ in rows_of(ledger, Holding, addresses):
        setattr(found[owner], "balance" if pool == Pool.FREE else pool, amount)
    for owner, since, amount, _ in rows_of(ledger, Unbonding, addresses):
        found[owner].releases.add(amount=amount, due_in_ms=max(since + wait, 0))
    for owner, operator, _ in rows_of(ledger, Operator, addresses):
        found[owner].operators.append(operator)
    return list(found.values())


def rows_of(ledger: Snapshot, kind: type[Record], firsts: list[str]) -> Sequence[Any]:
    """The rows whose key starts with any of these, in key order."""
    key = kind.key_names()
    clauses = f"WHERE {key[0]} IN (SELECT value FROM json_each(?)) ORDER BY {', '.join(key)}"
    return ledger.rows(kind, clauses, json.dumps(firsts))


def identity(ledger: Snapshot, name_or_address: str) -> pb.Identity:
    name = ledger.get(Name, name_or_address)
    found = ledger.get(Identity, name.address if name else name_or_address)
    if found is None:
        raise Rejected(Reason.NOT_FOUND, f"nobody is registered as {name_or_address!r:.60}")
    return pb.Identity(**vars(found))


def node(ledger: Snapshot, registered: Node) -> pb.Node:
    told = ledger.get(Power, registered.public_key)
    jail = ledger.get(Jail, registered.owner)
    return pb.Node(
        node_key=registered.public_key,
        owner=registered.owner,
        power=told.power if told else 0,
        slashed=registered.slashed,
        jailed=jail is not None and jail.public_key == registered.public_key,
    )


def payout(entry: Payout) -> pb.Payout:
    is_reward = entry.cause in (pb.CAUSE_AGENT_REWARD, pb.CAUSE_VALIDATOR_REWARD, pb.CAUSE_REFUND)
    return pb.Payout(
        height=entry.height,
        schema=entry.schema,
        round=entry.round,
        cause=pb.Cause.ValueType(entry.cause),
        reward=entry.amount if is_reward else 0,
        burned=0 if is_reward else entry.amount,
    )


def schema_status(ledger: Snapshot, progress: Progress) -> pb.SchemaStatus:
    return schema_statuses(ledger, [progress])[0]


def schema_statuses(ledger: Snapshot, page: list[Progress]) -> list[pb.SchemaStatus]:
    names, now = [progress.schema for progress in page], ledger.head().running_time
    open_rounds = {name: number for name, number, *_ in rows_of(ledger, OpenRound, names)}
    lives = map(Life.from_row, rows_of(ledger, Life, names))
    closed = {life.schema for life in lives if life.closed}
    pools = {name: amount for name, _, amount, _ in rows_of(ledger, Holding, names)}
    return [
        pb.SchemaStatus(
            name=progress.schema,
            id=progress.schema_id,
            creator=lookups.creator_of(ledger, progress.schema),
            model_id=terms_at(ledger, progress).model_id,
            pool=pools.get(progress.schema, 0),
            closed_rounds=progress.closed_rounds,
            last_accepted_round=progress.last_accepted,
            bank_id=progress.bank_id,
            open_round=open_rounds.get(progress.schema, 0),
            opens_in_ms=max(progress.ready_at - now, 0),
            last_event=progress.events,
            is_closed=progress.schema in closed,
        )
        for progress in page
    ]


def seat(ledger: Snapshot, taken: Seat) -> pb.Seat:
    return pb.Seat(
        schema=taken.schema,
        role=pb.Role.ValueType(taken.role),
        address=taken.address,
        stake=held(ledger, taken.address, Pool.STAKED),
        absence_ms=taken.absence,
    )


def any_round(ledger: Snapshot, schema: str, number: int | None) -> pb.Round:
    current = ledger.get(OpenRound, schema)
    if current and number in (None, current.number):
        return record.describe_open(ledger, current, ledger.head().running_time)
    return closed_round(ledger, schema, number)


def closed_round(ledger: Snapshot, schema: str, number: int | None) -> pb.Round:
    number = closed_number(ledger, schema, number, first=1)
    (closed,) = ledger.scan(ClosedRound, schema, number)
    return pb.Round.FromString(closed.data)


def last_played(ledger: Snapshot, schema: str) -> pb.Round | None:
    """The last closed round that was not a rollback."""
    newest_first = ledger.each(ClosedRound, "WHERE schema = ? ORDER BY number DESC", schema)
    rounds = (pb.Round.FromString(closed.data) for closed in newest_first)
    return next((round for round in rounds if round.outcome != pb.OUTCOME_ROLLED_BACK), None)


def played_round(ledger: Snapshot, schema: str, number: int | None) -> pb.Round:
    last = last_played(ledger, schema) if number is None else None
    round = last or closed_round(ledger, schema, number)
    if round.outcome == pb.OUTCOME_ROLLED_BACK:
        cause = f"round {round.number} of {schema} is a rollback, in which nobody took part"
        raise Rejected(Reason.NOT_FOUND, cause)
    return round


def closed_number(ledger: Snapshot, schema: str, number: int | None, *, first: int) -> int:
    """Check the number of a closed round. None means the last."""
    last = schemas.progress_of(ledger, schema).closed_rounds
    number = last if number is None else number
    if not first <= number <= last:
        cause = f"round {number}: its last is {last}" if last else "round yet"
        raise Rejected(Reason.NOT_FOUND, f"{schema} has no closed {cause}")
    return number


def aggregate(ledger: Snapshot, schema: str, number: int | None) -> pb.Aggregate:
    if number is None:
        if (step := banks.last_aggregate(ledger, schema)) is None:
            raise Rejected(Reason.NOT_FOUND, f"no aggregate has joined the bank of {schema} yet")
        number = step.round
    round = any_round(ledger, schema, number)
    if not round.HasField("aggregate"):
        raise Rejected(Reason.NOT_FOUND, f"round {number} of {schema} has no aggregate")
    return round.aggregate
