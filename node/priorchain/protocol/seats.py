"""Seats are capped and go by stake. One stake backs all of an identity's seats."""

from dataclasses import replace

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.priors import Schema
from priorchain.protocol.schemas import require_identity, schema_of
from priorchain.protocol.state import State
from priorchain_ledger import Address, Amount, Reason, Rejected
from priorchain_ledger.ledger import Ledger, Reader
from priorchain_ledger.money import Pool, held
from priorchain_ledger.records import Seat


def join(ledger: Ledger, address: Address, name: str, role: int) -> None:
    schema, title = schema_of(ledger, name), _title(role)
    require_identity(ledger, address)
    if not schema.allows(role, address):
        raise Rejected(Reason.NOT_AUTHORISED, f"{address} is not on {name}'s {title} allow-list")
    if ledger.get(Seat, name, role, address):
        raise Rejected(Reason.ALREADY_EXISTS, f"{address} is already seated in {name} as {title}")
    stake = held(ledger, address, Pool.STAKED)
    if stake < schema.rules.min_stake:
        cause = f"a seat in {name} needs a stake of {schema.rules.min_stake}; the stake is {stake}"
        raise Rejected(Reason.STAKE_TOO_LOW, cause)
    _make_room(ledger, schema, role, stake)
    ledger.put(Seat(name, role, address))


def leave(ledger: Ledger, address: Address, name: str, role: int) -> None:
    """An open round keeps its own copy of the seat, so leaving escapes nothing."""
    schema_of(ledger, name)
    if ledger.get(Seat, name, role, address) is None:
        raise Rejected(Reason.NOT_SEATED, f"{address} is not seated in {name} as {_title(role)}")
    ledger.delete(Seat, name, role, address)


def eligible(ledger: Reader, schema: Schema, role: int) -> dict[Address, Amount]:
    """The seats that a round would count now, by address."""
    seats = ledger.scan(Seat, schema.name, role)
    stakes = {seat.address: held(ledger, seat.address, Pool.STAKED) for seat in seats}
    return {address: stake for address, stake in stakes.items() if stake >= schema.rules.min_stake}


def drop_all_but(ledger: Ledger, schema: Schema, role: int, kept: dict[Address, Amount]) -> None:
    for seat in ledger.scan(Seat, schema.name, role):
        if seat.address not in kept:
            ledger.delete(Seat, *seat.key())


def note_attendance(state: State, name: str, role: int, address: Address, missed_ms: int) -> None:
    """Add a missed round's length to a seat's absence. Attending, which is 0, clears it."""
    seat = state.ledger.get(Seat, name, role, address)
    if seat is None:
        return
    absence = seat.absence + missed_ms if missed_ms else 0
    if absence >= state.parameters.max_absence_ms:
        state.ledger.delete(Seat, *seat.key())
    elif absence != seat.absence:
        state.ledger.put(replace(seat, absence=absence))


def _make_room(ledger: Ledger, schema: Schema, role: int, stake: Amount) -> None:
    seats = ledger.scan(Seat, schema.name, role)
    if len(seats) < schema.rules.seats(role):
        return
    least, weakest = min((held(ledger, s.address, Pool.STAKED), s.address) for s in seats)
    if stake <= least:
        cause = f"every {_title(role)} seat is taken: a stake of more than {least} would get one"
        raise Rejected(Reason.STAKE_TOO_LOW, cause)
    ledger.delete(Seat, schema.name, role, weakest)


def _title(role: int) -> str:
    if role not in (pb.ROLE_AGENT, pb.ROLE_VALIDATOR):
        raise Rejected(Reason.BAD_ARGUMENT, f"role {role} is neither agent nor validator")
    return wire.label(pb.Role.DESCRIPTOR, role)
