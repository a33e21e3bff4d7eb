"""An admin's proposal gathers approvals, and then waits until no round is open."""

from dataclasses import replace

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.parameters import DAY_MS
from priorchain.node.protocol import changes, windows
from priorchain.node.protocol.replacements import replaces_bank
from priorchain.node.protocol.state import State
from priorchain.node.protocol.terms import charter_of
from priorchain_ledger import Address, Reason, Rejected
from priorchain_ledger.ledger import Reader
from priorchain_ledger.records import Approved, Charter, OpenRound, Proposal

DEFAULT_LIFETIME_MS, MAX_LIFETIME_MS = 7 * DAY_MS, 30 * DAY_MS
# They are enacted in one block.
MAX_WAITING = 16


def propose(state: State, admin: Address, request: pb.Propose) -> Rejected | None:
    ledger, name = state.ledger, request.schema
    expected = _charter_for(ledger, name, admin).proposals + 1
    if request.number != expected:
        cause = f"the next proposal of {name} is {expected}, not {request.number}"
        raise Rejected(Reason.OUT_OF_PHASE, cause)
    if request.lifetime_ms > MAX_LIFETIME_MS:
        raise Rejected(Reason.BAD_ARGUMENT, "a proposal expires within 30 days")
    _require_room(ledger, name, request.change)
    if refusal := changes.check(state, name, request.change):
        return refusal
    charter, change = charter_of(ledger, name), wire.encode(request.change)
    expires = min(state.time + (request.lifetime_ms or DEFAULT_LIFETIME_MS), 2**63 - 1)
    ledger.put(replace(charter, proposals=expected))
    _add(state, Proposal(name, expected, change, state.height, expires, charter.approvals), admin)
    return None


def approve(state: State, admin: Address, request: pb.Approve) -> None:
    _charter_for(state.ledger, request.schema, admin)
    proposal = proposal_of(state.ledger, request.schema, request.number)
    title = f"proposal {proposal.number} of {proposal.schema}"
    if (status := _status(state.ledger, proposal, state.time)) != pb.PROPOSAL_STATUS_OPEN:
        cause = f"{title} is {wire.label(pb.ProposalStatus.DESCRIPTOR, status)}"
        reason = Reason.EXPIRED if status == pb.PROPOSAL_STATUS_EXPIRED else Reason.OUT_OF_PHASE
        raise Rejected(reason, f"{cause}, and takes no more approvals")
    if admin in proposal.approvers.split():
        raise Rejected(Reason.ALREADY_ACTED, f"{admin} has already approved {title}")
    _require_room(state.ledger, proposal.schema, pb.Change.FromString(proposal.change))
    _add(state, proposal, admin)


def waiting(ledger: Reader, name: str) -> list[Proposal]:
    return [ledger.scan(Proposal, name, entry.number)[0] for entry in ledger.scan(Approved, name)]


def enact_waiting(state: State, name: str) -> None:
    ledger = state.ledger
    for proposal in waiting(ledger, name):
        if not _is_superseded(ledger, proposal):
            changes.make(state, proposal)
            ledger.put(replace(proposal, enacted=state.height))
    for entry in ledger.scan(Approved, name):
        ledger.delete(Approved, *entry.key())
    # With a deadline even if it is empty, since its event tells agents that they may go on.
    windows.pause(state, name, charter_of(ledger, name).interval_ms)


def proposal_of(ledger: Reader, name: str, number: int) -> Proposal:
    if not 0 < number <= charter_of(ledger, name).proposals:
        raise Rejected(Reason.NOT_FOUND, f"{name} has no proposal {number}")
    return ledger.scan(Proposal, name, number)[0]


def describe(ledger: Reader, proposal: Proposal, time: int) -> pb.Proposal:
    return pb.Proposal(
        schema=proposal.schema,
        number=proposal.number,
        change=pb.Change.FromString(proposal.change),
        status=_status(ledger, proposal, time),
        approvers=proposal.approvers.split(),
        approvals=proposal.approvals,
        height=proposal.height,
        expires_at_ms=proposal.expires,
        enacted_height=proposal.enacted,
    )


def _charter_for(ledger: Reader, name: str, admin: Address) -> Charter:
    charter = charter_of(ledger, name)
    if not charter.admins:
        raise Rejected(Reason.NOT_AUTHORISED, f"{name} has no admins, so its terms cannot change")
    if admin not in charter.admins.split():
        raise Rejected(Reason.NOT_AUTHORISED, f"{admin} is not an admin of {name}")
    return charter


def _require_room(ledger: Reader, name: str, change: pb.Change) -> None:
    ahead = [pb.Change.FromString(proposal.change) for proposal in waiting(ledger, name)]
    if len(ahead) >= MAX_WAITING:
        cause = f"{MAX_WAITING} changes to {name} already wait for its round to close"
        raise Rejected(Reason.LIMIT_REACHED, cause)
    if replaces_bank(change) and any(map(replaces_bank, ahead)):
        cause = f"a new bank for {name} already waits for its round to close"
        raise Rejected(Reason.LIMIT_REACHED, cause)


def _add(state: State, proposal: Proposal, admin: Address) -> None:
    ledger, name, approvers = state.ledger, proposal.schema, [*proposal.approvers.split(), admin]
    ledger.put(replace(proposal, approvers=" ".join(approvers)))
    if len(approvers) == proposal.approvals:
        ahead = ledger.scan(Approved, name)
        ledger.put(Approved(name, len(ahead), proposal.number))
        if not ahead and ledger.get(OpenRound, name) is None:
            windows.pause(state, name, 0)


def _is_superseded(ledger: Reader, proposal: Proposal) -> bool:
    is_of_earlier_admins = proposal.number <= charter_of(ledger, proposal.schema).superseded
    return is_of_earlier_admins or changes.is_stale(ledger, proposal)


def _status(ledger: Reader, proposal: Proposal, time: int) -> pb.ProposalStatus.ValueType:
    if proposal.enacted:
        return pb.PROPOSAL_STATUS_ENACTED
    if _is_superseded(ledger, proposal):
        return pb.PROPOSAL_STATUS_SUPERSEDED
    if len(proposal.approvers.split()) == proposal.approvals:
        return pb.PROPOSAL_STATUS_APPROVED
    return pb.PROPOSAL_STATUS_EXPIRED if time > proposal.expires else pb.PROPOSAL_STATUS_OPEN
