"""priorchain schema"""

from pathlib import Path
from typing import Annotated, Any

import typer

from priorchain import v1 as pb
from priorchain.chain.readable import document
from priorchain.cli import documents, proposals, seats
from priorchain.cli.command import TEXT_HELP, Env, KeyOption, SchemaName, TokensArgument, command
from priorchain.cli.output import Report, fields, progress, table
from priorchain.cli.wallet import committed
from priorchain.member import kinds
from priorchain.member.kinds.info import Job
from priorchain.member.schemas.creation import create_schema
from priorchain.member.schemas.design import SampleOptions
from priorchain.member.schemas.terms import Terms
from priorchain_ledger import Amount

commands = typer.Typer()
commands.add_typer(seats.commands)
commands.add_typer(proposals.commands)
_PENDING = (pb.PROPOSAL_STATUS_OPEN, pb.PROPOSAL_STATUS_APPROVED)


@command(commands, options=[SampleOptions, *kinds.options_for(Job.DESIGN), Terms])
def create(
    env: Env,
    name: SchemaName,
    key: KeyOption,
    sample: Annotated[
        list[Path] | None,
        typer.Option(help=f"PUBLIC text like everyone's; optional for a classifier. {TEXT_HELP}"),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="SCHEMA",
            help="Start from its bank, with its design, members and terms.",
        ),
    ] = None,
    **options: Any,
) -> Report:
    """Design a schema from public labels or sample text, and record it for good."""
    options = env.with_addresses(options, "allow", "allow_validator", "admin")
    signer = env.keys.unlock(key)
    created = create_schema(
        env.client, signer, name, sample, from_schema=source, progress=progress, **options
    )
    design, origin = created.design, created.schema.origin
    found = {"revision": design.revision, "carried_bank": None} | design.read.document()
    if design.carried and origin:
        found["carried_bank"] = {
            "helps": design.carried.low > 0,
            **documents.comparison(design.carried, "with_bank"),
            "round": origin.round,
        }
    shown = show(env, name).document
    done = committed(f"Created {name}: {design}", created.receipt, **shown, **found)
    return Report(done.document, f"{done.text}\n{_pool_in_words(env, name)}")


@command(commands)
def fund(env: Env, name: SchemaName, amount: TokensArgument, key: KeyOption) -> Report:
    """Add to a schema's reward pool. Only its admins can return what is left, by closing it."""
    tokens = Amount.parse(amount)
    receipt = env.client.fund(env.keys.unlock(key), name, tokens)
    done = committed(
        f"Added {tokens} to the pool of {name}", receipt, schema=name, amount=str(tokens)
    )
    return Report(done.document, f"{done.text}\n{_pool_in_words(env, name)}")


@command(commands, "list")
def list_schemas(env: Env) -> Report:
    """List every schema."""
    schemas = [
        document(status) | documents.privacy(env.client, env.client.schema(status.name))
        for status in env.client.schemas()
    ]
    return Report(
        {"schemas": schemas},
        table(schemas, ["name", "model_id", "privacy", "closed_rounds", "pool"]),
    )


@command(commands)
def show(env: Env, name: SchemaName) -> Report:
    """Show a schema's model, its terms as they are now, its pool, seats and open proposals."""
    schema = env.client.schema(name)
    definition = {"kind": kinds.name_of(schema)} | documents.privacy(env.client, schema)
    definition |= document(schema.to_wire())
    del definition["candidate_text"]
    definition["candidates"] = len(definition["candidates"])
    status = env.client.schema_status(name)
    as_created = document(status) | {"funded_rounds": schema.rules.rounds_paid_by(status.pool)}
    as_created |= definition
    summary = _as_amended(as_created, env.client.charter(name))
    pending = [p for p in env.client.proposals(name) if p.status in _PENDING]
    taken = [document(seat) for seat in env.client.seats(schema=name)]
    seat_table = table(env.names.label(taken), ["role", "address", "stake", "absence_ms"])
    text = f"{fields(env.names.label(summary))}\n\nseats:\n{seat_table}"
    text += f"\n\nproposals:\n{proposals.proposal_table(env, pending)}" if pending else ""
    return Report(summary | {"seats": taken, "proposals": list(map(document, pending))}, text)


def _pool_in_words(env: Env, name: str) -> str:
    pool = Amount(env.client.schema_status(name).pool)
    rounds = env.client.schema(name).rules.rounds_paid_by(pool)
    if rounds is None:
        return "Its rounds pay nothing."
    advice = "" if rounds else f": add to it with `priorchain schema fund {name}`"
    return f"Its pool of {pool} pays for {rounds:,} round{'s' * (rounds != 1)}{advice}."


def _as_amended(summary: dict[str, Any], charter: pb.Charter) -> dict[str, Any]:
    now = document(charter)
    amended = summary | {term: now[term] for term in ("admins", "approvals", "grace_ms")}
    amended["rules"] = summary["rules"] | {term: now[term] for term in ("window_ms", "interval_ms")}
    for role in ("agents", "validators"):
        amended[f"open_to_all_{role}"] = now[role]["open"]
        amended |= {f"{state}_{role}": now[role][state] for state in ("allowed", "expelled")}
    return amended
