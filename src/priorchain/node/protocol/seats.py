"""Seats are capped and go by stake. One stake backs all of an identity's seats."""

from dataclasses import replace

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.node.protocol.pools import require_open
from priorchain.node.protocol.schemas import progress_of, require_identity
from priorchain.node.protocol.state import State
from priorchain.node.protocol.terms import Terms, is_allowed, terms_of
from priorchain_ledger import Address, Amount, Reason, Rejected, lookups
from priorchain_ledger.ledger import Ledger
from priorchain_ledger.money import Pool, held
from priorchain_ledger.records import Seat


def join(ledger: Ledger, address: Address, name: str, role: int) -> None:
    schema, title = terms_of(ledger, name), _title(role)
    require_identity(ledger, address)
    require_open(ledger, name)
    if not is_allowed(ledger, schema, role, address):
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
    progress_of(ledger, name)
    if ledger.get(Seat, name, role, address) is None:
        raise Rejected(Reason.NOT_SEATED, f"{address} is not seated in {name} as {_title(role)}")
    ledger.delete(Seat, name, role, address)


def eligible(ledger: Ledger, schema: Terms, role: int) -> dict[Address, Amount]:
    """The seats that a round would count now, by address."""
    stakes = sorted(lookups.seat_stakes(ledger, schema.name, role).items())
    least = schema.rules.min_stake
    return {Address(address): Amount(stake) for address, stake in stakes if stake >= least}


def drop_all_but(ledger: Ledger, schema: Terms, role: int, kept: dict[Address, Amount]) -> None:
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


def _make_room(ledger: Ledger, schema: Terms, role: int, stake: Amount) -> None:
    stakes = lookups.seat_stakes(ledger, schema.name, role)
    if len(stakes) < schema.rules.seats(role):
        return
    least, weakest = lookups.weakest(stakes)
    if stake <= least:
        remedy = f"a stake of more than {Amount(least)} would get one"
        raise Rejected(Reason.STAKE_TOO_LOW, f"every {_title(role)} seat is taken: {remedy}")
    ledger.delete(Seat, schema.name, role, weakest)


def _title(role: int) -> str:
    if role not in (pb.ROLE_AGENT, pb.ROLE_VALIDATOR):
        raise Rejected(Reason.BAD_ARGUMENT, f"role {role} is neither agent nor validator")
    return wire.label(pb.Role.DESCRIPTOR, role)
