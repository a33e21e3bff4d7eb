"""What admins can change: whether each change may be proposed, and what it does."""

from dataclasses import replace

from priorchain import v1 as pb
from priorchain.node.protocol import banks, charters, schemas, settlement, windows
from priorchain.node.protocol.state import State
from priorchain.node.protocol.terms import Terms, charter_of, is_allowed, terms_of
from priorchain.priors.bank import encode_empty
from priorchain.priors.schema import BASIS_PART_BYTES
from priorchain_ledger import Address, Reason, Rejected
from priorchain_ledger.hashing import sha256
from priorchain_ledger.ledger import Ledger, Reader
from priorchain_ledger.records import Admission, BasisPart, ClosedRound, Proposal, Seat

_ROLES = (pb.ROLE_AGENT, pb.ROLE_VALIDATOR)


def check(state: State, name: str, change: pb.Change) -> Rejected | None:
    """A refusal that took real work is *returned*, so that it is paid for."""
    match change.WhichOneof("kind"):
        case "admit":
            _check_membership(state, name, change.admit, allowed=True)
        case "expel":
            _check_membership(state, name, change.expel, allowed=False)
        case "admins":
            admins = change.admins
            charters.check_admins(admins.admins, admins.approvals, Reason.BAD_ARGUMENT)
        case "timing" if change.timing.ListFields():
            charters.check_timing(change.timing, state.parameters, Reason.BAD_ARGUMENT)
        case "rollback":
            return _check_rollback(state.ledger, terms_of(state.ledger, name), change.rollback)
        case _:
            raise Rejected(Reason.BAD_ARGUMENT, "the proposal changes nothing")
    return None


def make(state: State, proposal: Proposal) -> None:
    """No round is open, so every bond has been settled and no seat is frozen."""
    ledger, name, change = state.ledger, proposal.schema, pb.Change.FromString(proposal.change)
    charter = charter_of(ledger, name)
    match change.WhichOneof("kind"):
        case "admit":
            _set_membership(ledger, name, change.admit, allowed=True)
        case "expel":
            _set_membership(ledger, name, change.expel, allowed=False)
        case "admins":
            admins, approvals = " ".join(change.admins.admins), change.admins.approvals
            charter = replace(charter, admins=admins, approvals=approvals)
            ledger.put(replace(charter, superseded=charter.proposals))
        case "timing":
            ledger.put(replace(charter, **{f.name: ms for f, ms in change.timing.ListFields()}))
        case "rollback":
            _roll_back(state, proposal, change.rollback)


def _check_membership(state: State, name: str, member: pb.Membership, *, allowed: bool) -> None:
    ledger, address, roles = state.ledger, Address.parse(member.address), _roles(member)
    terms, charter = terms_of(ledger, name), charter_of(ledger, name)
    if all(is_allowed(ledger, terms, role, address) == allowed for role in roles):
        if allowed:
            raise Rejected(Reason.ALREADY_EXISTS, f"{address} may already join {name}")
        raise Rejected(Reason.NOT_FOUND, f"{address} is no member of {name}")
    if not any(ledger.get(Admission, name, role, address) for role in _ROLES):
        if charter.named >= (limit := 2 * state.parameters.max_allowed):
            cause = f"the admins of {name} have already proposed {limit} new names"
            raise Rejected(Reason.LIMIT_REACHED, cause)
        ledger.put(replace(charter, named=charter.named + 1))


def _set_membership(ledger: Ledger, name: str, member: pb.Membership, *, allowed: bool) -> None:
    for role in _roles(member):
        ledger.put(Admission(name, role, Address(member.address), allowed))
        if not allowed and ledger.get(Seat, name, role, member.address):
            ledger.delete(Seat, name, role, member.address)


def _roles(member: pb.Membership) -> tuple[int, ...]:
    if member.role and member.role not in _ROLES:
        raise Rejected(Reason.BAD_ARGUMENT, f"role {member.role} is neither agent nor validator")
    return (member.role,) if member.role else _ROLES


def _check_rollback(ledger: Ledger, terms: Terms, rollback: pb.Rollback) -> Rejected | None:
    name, number, progress = terms.name, rollback.round, schemas.progress_of(ledger, terms.name)
    if number > progress.closed_rounds:
        cause = f"{name} has no closed round {number}: its last is {progress.closed_rounds}"
        raise Rejected(Reason.NOT_FOUND, cause)
    if (bank_id := _bank_id(ledger, terms, number)) == progress.bank_id:
        raise Rejected(Reason.BAD_ARGUMENT, f"the bank of {name} is as it was after round {number}")
    if len(rollback.bank_parts) > (most := terms.bank_bytes // BASIS_PART_BYTES + 1):
        raise Rejected(Reason.TOO_LARGE, f"a bank of {name} takes at most {most} parts")
    schemas.require_parts(ledger, rollback.bank_parts)
    if sha256(_uploaded(ledger, rollback)) != bank_id:
        return Rejected(Reason.BAD_ARGUMENT, f"the parts are not the bank after round {number}")
    return None


def _bank_id(ledger: Reader, terms: Terms, number: int) -> bytes:
    if not number:
        return terms.origin_id or sha256(encode_empty(*terms.shape))
    (closed,) = ledger.scan(ClosedRound, terms.name, number)
    return pb.Round.FromString(closed.data).bank_id


def _uploaded(ledger: Reader, rollback: pb.Rollback) -> bytes:
    return b"".join(ledger.scan(BasisPart, part)[0].data for part in rollback.bank_parts)


def _roll_back(state: State, proposal: Proposal, rollback: pb.Rollback) -> None:
    """As a new round, since clients keep banks by round, and so that it has a provable record."""
    ledger, name = state.ledger, proposal.schema
    number = schemas.progress_of(ledger, name).closed_rounds + 1
    banks.put_in_place(ledger, name, number, _uploaded(ledger, rollback))
    progress = schemas.progress_of(ledger, name)
    record = pb.Round(
        schema=name,
        number=number,
        outcome=pb.OUTCOME_ROLLED_BACK,
        opened_height=state.height,
        closed_height=state.height,
        bank_id=progress.bank_id,
        restored_round=rollback.round,
        proposal=proposal.number,
    )
    settlement.keep_record(ledger, record)
    schemas.publish(ledger, replace(progress, closed_rounds=number))
    event = pb.RoundEvent(kind=pb.EVENT_KIND_ROUND_CLOSED, round=number, outcome=record.outcome)
    windows.announce(state, name, event)
