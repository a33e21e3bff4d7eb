"""priorchain member, agent and validator"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from priorchain.chain.readable import document
from priorchain.cli import documents
from priorchain.cli.command import Env, KeyOption, SchemaName, Text, command
from priorchain.cli.output import Report, progress
from priorchain.client import Unavailable
from priorchain.client.quorum import absence_warnings
from priorchain.member import kinds
from priorchain.member.corpus.options import TextOptions
from priorchain.member.kinds.info import Job
from priorchain.member.models.options import ModelOptions
from priorchain.member.options import USUAL_TOKENS, Options
from priorchain.member.privacy.options import NoPrivacyOptions, PrivacyOptions
from priorchain.member.rounds.options import (
    AccountOptions,
    ConvergenceOptions,
    GatheringOptions,
    HoldoutOptions,
    JoiningOptions,
    OwnPriorOptions,
    RoundOptions,
)
from priorchain_ledger import PriorchainError

if TYPE_CHECKING:
    from priorchain.member.rounds.member import Member
    from priorchain.member.rounds.reports import Summary

commands, agent_commands, validator_commands = typer.Typer(), typer.Typer(), typer.Typer()

_ANY_ROLE: list[type[Options]] = [
    AccountOptions,
    RoundOptions,
    TextOptions,
    ModelOptions,
    PrivacyOptions,
]
_AGENT = [*_ANY_ROLE, *kinds.options_for(Job.LEARN)]


@command(commands, options=[HoldoutOptions, JoiningOptions, GatheringOptions, *_AGENT])
def run(env: Env, schema: SchemaName, key: KeyOption, text: Text, **options: Any) -> Report:
    """Register, stake and take both seats, and then submit priors and vote in every round.

    Priors and ballots are public. They have the schema's privacy, unless you choose your own.
    """
    try:
        return _played(schema, _member(env, schema, key, text, options).run)
    except PriorchainError as error:
        # For a service manager, which should start it again after anything but a refusal.
        error.exit_status = os.EX_TEMPFAIL if isinstance(error, Unavailable) else os.EX_CONFIG
        raise


@command(commands, options=[JoiningOptions])
def join(
    env: Env,
    schema: SchemaName,
    key: KeyOption,
    operator: Annotated[
        str | None,
        typer.Option(metavar="WHO", help="Authorise this key to run the member, but not to spend."),
    ] = None,
    **options: Any,
) -> Report:
    """Register, stake and take both seats, for a member that runs with an operating key."""
    member = _member(env, schema, key, None, options)
    joined = member.join(operator=operator and env.address(operator))
    return Report(documents.membership(joined) | {"warnings": absence_warnings(env.client, schema)})


@command(agent_commands, "run", options=[ConvergenceOptions, *_AGENT])
def run_agent(env: Env, schema: SchemaName, key: KeyOption, text: Text, **options: Any) -> Report:
    """Submit a prior each round. It has the schema's privacy, unless you choose your own."""
    return _played(schema, _member(env, schema, key, text, options).run_agent)


@command(agent_commands, options=[AccountOptions, OwnPriorOptions, NoPrivacyOptions])
def submit(
    env: Env,
    schema: SchemaName,
    key: KeyOption,
    prior: Annotated[
        Path, typer.Option(help="A .safetensors or .pt file of one tensor, or a PEFT folder.")
    ],
    **options: Any,
) -> Report:
    """Submit a prior of your own making, and wait for its round. It needs --no-privacy."""
    sent = _member(env, schema, key, None, options).submit(prior)
    found = {"schema": schema, "round": sent.round.number, "outcome": sent.round.outcome}
    return Report(found | document(sent.turn) | {"nonzeros": sent.nonzeros})


@command(validator_commands, "run", options=_ANY_ROLE)
def run_validator(
    env: Env,
    schema: SchemaName,
    key: KeyOption,
    text: Text,
    max_tokens: Annotated[
        int | None,
        typer.Option(min=2, help=f"How much of the text to judge on; by default {USUAL_TOKENS:,}."),
    ] = None,
    **options: Any,
) -> Report:
    """Score each round's priors and their aggregate on your holdout text."""
    member = _member(env, schema, key, text, options | {"holdout_tokens": max_tokens})
    return _played(schema, member.run_validator)


def _member(
    env: Env, schema: str, key: str, text: list[Path] | None, options: dict[str, Any]
) -> "Member":
    from priorchain.member.rounds.member import Member

    signer = env.keys.unlock(key)
    given = {"name": key, "home": env.home} | env.with_addresses(options, "account")
    return Member(env.client, signer, schema, text, progress=progress, **given)


def _played(schema: str, run: "Callable[[], Summary]") -> Report:
    """Ctrl-C is how a loop is usually ended, so it is no failure."""
    from priorchain.member.rounds.reports import Interrupted

    try:
        summary = run()
    except Interrupted as stopped:
        summary = stopped.summary
    return Report(documents.summary(schema, summary))
