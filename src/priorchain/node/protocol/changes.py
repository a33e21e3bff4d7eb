"""What admins can change: whether each change may be proposed, and what it does."""

from dataclasses import replace

from priorchain import v1 as pb
from priorchain.node.protocol import charters, pools, replacements
from priorchain.node.protocol.state import State
from priorchain.node.protocol.terms import charter_of, is_allowed, terms_of
from priorchain_ledger import Address, Reason, Rejected
from priorchain_ledger.ledger import Ledger, Reader
from priorchain_ledger.records import Admission, Proposal, Seat

_ROLES = (pb.ROLE_AGENT, pb.ROLE_VALIDATOR)
MAX_FORGOTTEN = 32  # in one proposal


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
            terms = terms_of(state.ledger, name)
            return replacements.check_rollback(state.ledger, terms, change.rollback)
        case "forget":
            return _check_forget(state, name, change.forget)
        case "close":
            pools.require_open(state.ledger, name)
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
            replacements.make(state, proposal, change.rollback)
        case "forget":
            for address in change.forget.addresses:
                _set_membership(ledger, name, pb.Membership(address=address), allowed=False)
            replacements.make(state, proposal, change.forget, change.forget.addresses)
        case "close":
            pools.close(state, name)


def is_stale(ledger: Reader, proposal: Proposal) -> bool:
    """Whether another change has made it wrong, or needless."""
    change = pb.Change.FromString(proposal.change)
    if change.HasField("forget"):
        return replacements.is_overtaken(ledger, proposal.schema, change.forget)
    return change.HasField("close") and bool(pools.life_of(ledger, proposal.schema).closed)


def _check_forget(state: State, name: str, forget: pb.Forget) -> Rejected | None:
    """They may have been expelled already. Anyone may once have had a seat."""
    if not 0 < len(set(forget.addresses)) == len(forget.addresses) <= MAX_FORGOTTEN:
        raise Rejected(Reason.BAD_ARGUMENT, f"name 1 to {MAX_FORGOTTEN} members, each once")
    for address in forget.addresses:
        _count_if_new(state, name, Address.parse(address))
    return replacements.check_forget(state.ledger, terms_of(state.ledger, name), forget)


def _check_membership(state: State, name: str, member: pb.Membership, *, allowed: bool) -> None:
    ledger, address, roles = state.ledger, Address.parse(member.address), _roles(member)
    terms = terms_of(ledger, name)
    if all(is_allowed(ledger, terms, role, address) == allowed for role in roles):
        if allowed:
            raise Rejected(Reason.ALREADY_EXISTS, f"{address} may already join {name}")
        raise Rejected(Reason.NOT_FOUND, f"{address} is no member of {name}")
    _count_if_new(state, name, address)


def _count_if_new(state: State, name: str, address: Address) -> None:
    ledger, charter = state.ledger, charter_of(state.ledger, name)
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
