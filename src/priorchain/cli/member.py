"""priorchain member"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from priorchain import v1 as pb
from priorchain.cli import texts
from priorchain.cli.command import Env, KeyOption, SchemaName, command
from priorchain.cli.output import Report
from priorchain.cli.privacy import PrivacyOptions
from priorchain.cli.seating import Account, Rounds, Seating
from priorchain.cli.work import LearnerOptions, Sources, Work
from priorchain.client import Unavailable
from priorchain.client.quorum import absence_warnings
from priorchain.disk.files import write_durably
from priorchain.disk.pid_lock import PidLock
from priorchain.priors import Schema
from priorchain_ledger import Amount, Fault, Reason, Rejected

if TYPE_CHECKING:
    from priorchain.roles.enrolment import Enrolment

commands = typer.Typer()

Stake = Annotated[
    str | None,
    typer.Option(metavar="AMOUNT", help="The stake to have in all; by default what a seat needs."),
]
Alias = Annotated[
    str | None, typer.Option("--name", help="The name to register; by default the key's.")
]


class NodeAway(Unavailable):
    """Its exit status tells a service manager that starting again is safe, and may help."""

    exit_status = os.EX_TEMPFAIL


@command(commands)
def run(
    env: Env,
    name: SchemaName,
    key: KeyOption,
    text: texts.Text,
    text_options: texts.TextOptions,
    model_options: texts.ModelOptions,
    learner_options: LearnerOptions,
    privacy: PrivacyOptions,
    holdout: Annotated[
        list[Path] | None,
        typer.Option(help="Text to judge on; by default a part of --text is set aside for good."),
    ] = None,
    holdout_tokens: Annotated[
        int, typer.Option(min=2, help="How much of the holdout to judge on.")
    ] = texts.DEFAULT_MAX_TOKENS,
    stake: Stake = None,
    alias: Alias = None,
    account: Account = None,
    wait_for: Annotated[
        int | None,
        typer.Option(
            min=1, help="Members to await before the first round; by default those allowed."
        ),
    ] = None,
    rounds: Rounds = None,
) -> Report:
    """Register, stake and take both seats, and then submit priors and vote in every round.

    Priors and ballots are public. Without --epsilon, they reveal some of your text.
    """
    from priorchain.roles.gathering import Gathering
    from priorchain.roles.member import Member
    from priorchain.roles.seats import ROLES

    sources = Sources(
        options=text_options,
        text=text,
        holdout=holdout or (),
        learner=learner_options,
        holdout_tokens=holdout_tokens,
        privacy=privacy,
    )
    with _marking_node_away():
        seating = replace(Seating.unlock(env, name, key, account), roles=ROLES)
        with _running_alone(seating):
            with seating.opening_earlier_seals():
                enrolment = _plan(env, seating, alias or key, stake)
                seating = replace(seating, roles=enrolment.roles)
                _inherit_holdout(seating, enrolment.schema)
                work = Work(seating, sources, model_options)
            # Only now: a text that is refused costs nothing, and no round waits for the loading.
            joined = _join(enrolment, seating)
            member = Member(work.participants, work, Gathering(env.client, name, wait_for))
            played = seating.play(member, rounds)
    return Report(joined | work.report | played)


@command(commands)
def join(
    env: Env,
    name: SchemaName,
    key: KeyOption,
    stake: Stake = None,
    alias: Alias = None,
    operator: Annotated[
        str | None,
        typer.Option(metavar="WHO", help="Authorise this key to run the member, but not to spend."),
    ] = None,
) -> Report:
    """Register, stake and take both seats, for a member that runs with an operating key."""
    seating = Seating.unlock(env, name, key, None)
    hot = operator and env.address(operator)
    joined = _join(_plan(env, seating, alias or key, stake), seating)
    if hot and hot not in env.client.account(seating.account).operators:
        env.client.authorise(seating.key, hot)
    operators = list(env.client.account(seating.account).operators)
    return Report(joined | {"operators": operators, "warnings": absence_warnings(env.client, name)})


def _plan(env: Env, seating: Seating, alias: str, stake: str | None) -> "Enrolment":
    from priorchain.roles.enrolment import Enrolment

    enrolment = Enrolment.plan(
        env.client,
        env.client.schema(seating.schema),
        seating.account,
        seating.journal(pb.ROLE_UNSPECIFIED).stake_file,
        name=alias,
        stake=None if stake is None else Amount.parse(stake),
    )
    if seating.key.address != seating.account:
        enrolment = enrolment.for_operating_key()
    enrolment.check()
    for line in enrolment.costs():
        env.say(line)
    return enrolment


def _join(enrolment: "Enrolment", seating: Seating) -> dict[str, Any]:
    from priorchain.roles.seats import title

    enrolment.carry_out(seating.key)
    account = seating.client.account(seating.account)
    return {
        "schema": seating.schema,
        "name": account.name,
        "address": account.address,
        "stake": str(Amount(account.staked)),
        "roles": list(map(title, enrolment.roles)),
    }


def _inherit_holdout(seating: Seating, schema: Schema) -> None:
    """A bank that was carried over has learned from all but the holdout of its first schema."""
    if schema.origin is None:
        return
    earlier = replace(seating, schema=schema.origin.schema)
    old, new = (one.journal(pb.ROLE_VALIDATOR).holdout_file for one in (earlier, seating))
    if old.exists() and not new.exists():
        write_durably(new, old.read_bytes())


@contextmanager
def _running_alone(seating: Seating) -> Iterator[None]:
    """A second process would stake again, and each would delete the other's openings."""
    file = seating.journal(pb.ROLE_UNSPECIFIED).lock_file
    file.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            print(os.getpid(), file=stack.enter_context(PidLock(file).held()))
        except Fault:
            cause = (
                f"this member of {seating.schema} already runs, as process {PidLock(file).pid()}"
            )
            raise Rejected(Reason.ALREADY_EXISTS, cause) from None
        yield


@contextmanager
def _marking_node_away() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        raise NodeAway(str(error)) from error
