"""The commands of a schema's admins."""

from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from priorchain import v1 as pb
from priorchain.chain.readable import change_in_words, document
from priorchain.chain.standings import standings_in
from priorchain.cli.command import Env, KeyOption, SchemaName, command
from priorchain.cli.output import Report, table
from priorchain.cli.seats import RoleName
from priorchain.cli.wallet import committed
from priorchain.member.schemas.terms import MAX_ADMINS, MAX_SECONDS, choose_admins, milliseconds
from priorchain_ledger import Reason, Rejected

commands = typer.Typer()

Approvals = Annotated[
    int | None,
    typer.Option(
        min=1, max=MAX_ADMINS, help="How many admins must approve; by default more than half."
    ),
]


def seconds(help: str) -> Any:
    return typer.Option(min=0, max=MAX_SECONDS, metavar="SECONDS", help=help)


@command(commands)
def propose(
    env: Env,
    name: SchemaName,
    key: KeyOption,
    allow: Annotated[str | None, typer.Option(metavar="WHO", help="Admit a member.")] = None,
    expel: Annotated[
        str | None, typer.Option(metavar="WHO", help="Take a member's seats, and bar it.")
    ] = None,
    forget: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WHO", help="Expel, and vote the rounds again without them. May be repeated."
        ),
    ] = None,
    close: Annotated[
        bool, typer.Option("--close", help="End the rounds for good, and return the pool.")
    ] = False,
    role: Annotated[
        RoleName | None, typer.Option("--as", help="Admit or expel in this role alone.")
    ] = None,
    rollback: Annotated[
        int | None,
        typer.Option(min=0, max=2**62, metavar="ROUND", help="Restore the bank after that round."),
    ] = None,
    admin: Annotated[
        list[str] | None, typer.Option(metavar="WHO", help="Replace the admins: name every one.")
    ] = None,
    approvals: Approvals = None,
    window: Annotated[float | None, seconds("The longest wait in each window.")] = None,
    interval: Annotated[float | None, seconds("The least pause between rounds.")] = None,
    grace: Annotated[float | None, seconds("The wait once two thirds have acted.")] = None,
    expires: Annotated[
        int | None,
        typer.Option(min=1, max=30 * 86_400, metavar="SECONDS", help="By default, in 7 days."),
    ] = None,
) -> Report:
    """Propose one change, as an admin. It counts as your approval."""
    times = {"window_ms": window, "interval_ms": interval, "grace_ms": grace}
    timing = {field: milliseconds(time) for field, time in times.items() if time is not None}
    asked = [
        allow,
        expel,
        forget or None,
        close or None,
        rollback,
        admin or approvals,
        timing or None,
    ]
    if sum(change is not None for change in asked) != 1:
        cause = "--allow, --expel, --forget, --close, --rollback, the admins (--admin, --approvals)"
        cause = f"propose one change: {cause} or the timing (--window, --interval, --grace)"
        raise Rejected(Reason.BAD_ARGUMENT, cause)
    if role and allow is None and expel is None:
        raise Rejected(Reason.BAD_ARGUMENT, "--as goes with --allow or --expel")

    if (who := expel if allow is None else allow) is not None:
        roles = role.number if role else pb.ROLE_UNSPECIFIED
        member = pb.Membership(address=env.address(who), role=roles)
        change = pb.Change(expel=member) if allow is None else pb.Change(admit=member)
    elif forget:
        change = pb.Change(forget=pb.Forget(addresses=_members_to_forget(env, name, forget)))
    elif close:
        change = pb.Change(close=pb.Close())
    elif rollback is not None:
        change = pb.Change(rollback=pb.Rollback(round=rollback))
    elif timing:
        change = pb.Change(timing=pb.Timing(**timing))
    else:
        names = admin or list(env.client.charter(name).admins)
        change = pb.Change(admins=choose_admins(map(env.address, names), approvals))
    signer, lifetime_ms = env.keys.unlock(key), 1_000 * (expires or 0)
    number, receipt = env.client.propose(signer, name, change, lifetime_ms=lifetime_ms)
    return _report(env.client.proposal(name, number), receipt)


@command(commands)
def approve(
    env: Env,
    name: SchemaName,
    proposal: Annotated[int, typer.Argument(min=1, max=2**62, help="The proposal's number.")],
    key: KeyOption,
) -> Report:
    """Approve a proposal, as an admin. Read it first, with `schema proposals`."""
    receipt = env.client.approve(env.keys.unlock(key), name, proposal)
    return _report(env.client.proposal(name, proposal), receipt)


@command(commands, "proposals")
def list_proposals(env: Env, name: SchemaName) -> Report:
    """List a schema's proposals, newest first."""
    found = list(env.client.proposals(name))
    return Report({"proposals": list(map(document, found))}, proposal_table(env, found))


def proposal_table(env: Env, proposals: list[pb.Proposal]) -> str:
    return table(
        [
            {
                "proposal": proposal.number,
                "status": document(proposal)["status"],
                "approvals": f"{len(proposal.approvers)} of {proposal.approvals}",
                "expires": _expiry(proposal),
                "change": env.names.label(change_in_words(proposal.change)),
            }
            for proposal in proposals
        ]
    )


def _members_to_forget(env: Env, name: str, named: list[str]) -> list[str]:
    """A mistaken name would still stop an adapter from being served."""
    seated = {standing.address for standing in standings_in(env.client.rounds(name))}
    addresses: dict[str, str] = {env.address(who): who for who in named}
    for address, who in addresses.items():
        if address not in seated:
            cause = f"{who} has had no seat in a closed round of {name}"
            raise Rejected(Reason.NOT_FOUND, f"{cause}: to bar it, use --expel")
    return list(addresses)


def _expiry(proposal: pb.Proposal) -> str:
    if proposal.status not in (pb.PROPOSAL_STATUS_OPEN, pb.PROPOSAL_STATUS_EXPIRED):
        return ""
    return f"{datetime.fromtimestamp(proposal.expires_at_ms // 1_000, UTC):%Y-%m-%d %H:%M} UTC"


def _report(proposal: pb.Proposal, receipt: pb.Receipt) -> Report:
    name, number = proposal.schema, proposal.number
    what = f"Proposal {number} of {name}: {change_in_words(proposal.change)}"
    done = committed(what, receipt, proposal=number, **document(proposal))
    state = {
        pb.PROPOSAL_STATUS_OPEN: (
            f"It has {len(proposal.approvers)} of {proposal.approvals} approvals, and expires at "
            f"{_expiry(proposal)}. Other admins run `priorchain schema approve {name} {number} "
            "--key KEY`."
        ),
        pb.PROPOSAL_STATUS_APPROVED: "It is approved, and takes effect once no round is open.",
        pb.PROPOSAL_STATUS_ENACTED: "It is approved, and has taken effect.",
    }.get(proposal.status, f"It is {done.document['status']}.")
    if proposal.change.HasField("forget"):
        state += "\nTheir old priors stay public: forgetting unpublishes nothing."
    return Report(done.document, f"{done.text}\n{state}")
