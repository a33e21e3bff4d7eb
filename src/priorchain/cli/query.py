"""priorchain query"""

from pathlib import Path
from typing import Annotated, Any

import typer

from priorchain import v1 as pb
from priorchain.chain import gains
from priorchain.chain.readable import document
from priorchain.chain.standings import standings_in, why_agent_unpaid
from priorchain.cli import documents
from priorchain.cli.command import Env, SchemaName, command
from priorchain.cli.output import Report, fields, table
from priorchain.client import Client
from priorchain.client.anchors import Anchors
from priorchain.member import kinds
from priorchain.priors import MICRO
from priorchain.priors.stated_privacy import measures_gain
from priorchain_ledger import Amount, Reason, Rejected

commands = typer.Typer()

Round = Annotated[int | None, typer.Option(min=0, max=2**63 - 1, help="By default, the latest.")]
Verify = Annotated[bool, typer.Option("--verify", help="Check the answer against a signed header.")]
GenesisFile = Annotated[Path | None, typer.Option(help="Verify from this genesis, not the home's.")]
TrustedHeader = Annotated[
    str | None, typer.Option(metavar="HEIGHT:HASH", help="Verify from this recent header instead.")
]


@command(commands)
def bank(
    env: Env,
    name: SchemaName,
    round: Round = None,
    top: Annotated[
        int, typer.Option(min=0, help="How many labels, layers or tokens to list.")
    ] = 10,
    verify: Verify = False,
    genesis: GenesisFile = None,
    trust: TrustedHeader = None,
) -> Report:
    """Show the bank, and the labels, layers or tokens that it moves most."""
    client = _client(env, verify, genesis, trust)
    number = client.closed_rounds(name) if round is None else round
    schema, found = client.schema(name), client.bank(name, number)
    summary = {
        "schema": name,
        "kind": kinds.name_of(schema),
        **documents.privacy(client, schema),
        "round": number,
        "id": found.id.hex(),
        "elements": schema.elements,
        "candidates": len(schema.candidates),
        "nonzeros": int((found.values != 0).sum()),
        **_verification(env, client),
    }
    if info := kinds.known(schema):
        summary |= info.summarise(schema, lambda: client.basis(schema), found, top)
    return Report(summary)


@command(commands)
def aggregate(
    env: Env,
    name: SchemaName,
    round: Round = None,
    verify: Verify = False,
    genesis: GenesisFile = None,
    trust: TrustedHeader = None,
) -> Report:
    """Show a round's aggregate; by default the last that joined the bank."""
    client = _client(env, verify, genesis, trust)
    found, prior = client.aggregate(name, round)
    size = {"nonzeros": prior.nonzeros, "bytes": len(prior.data)}
    return Report(document(found) | size | _verification(env, client))


@command(commands, "round")
def show_round(
    env: Env,
    name: SchemaName,
    round: Round = None,
    verify: Verify = False,
    genesis: GenesisFile = None,
    trust: TrustedHeader = None,
) -> Report:
    """Show a round: every prior's score and fate, and every ballot."""
    client = _client(env, verify, genesis, trust)
    found, checked = client.round(name, round), _verification(env, client)
    whole, summary = document(found) | checked, round_summary(found) | checked
    if not found.outcome:
        summary |= {key: whole[key] for key in ("phase", "window", "closes_in_ms", "awaited")}
    if found.outcome == pb.OUTCOME_ROLLED_BACK:
        keys = ("outcome", "restored_round", "forgotten", "proposal", "bank_id")
        return Report(
            whole, fields({"round": found.number} | {k: whole[k] for k in keys} | checked)
        )
    submissions, validations, appraisals = (
        [turn | {"name": env.names.name(turn["address"])} for turn in whole[phase]]
        for phase in ("submissions", "validations", "appraisals")
    )
    for row, turn in zip(submissions, found.submissions, strict=True):
        row["unpaid"] = why_agent_unpaid(found, turn)
    agents = [
        "name",
        "address",
        "stake",
        "act",
        "gain",
        "quality",
        "reward",
        "burned",
        "offence",
        "unpaid",
    ]
    validators = ["name", "address", "stake", "act", "reward"]
    sections = [
        fields(env.names.label(summary)),
        f"submissions:\n{table(submissions, agents)}",
        f"validations:\n{table(validations, validators[:-1])}",
        f"appraisals:\n{table(appraisals, validators)}",
    ]
    return Report(whole, "\n\n".join(sections))


@command(commands)
def rounds(env: Env, name: SchemaName) -> Report:
    """List the closed rounds, and how much the bank has gained in all."""
    summaries, totals, was_revoted = [], [0], False
    for record in env.client.rounds(name):
        summaries.append(round_summary(record))
        was_revoted |= bool(record.forgotten)
        totals.append(gains.total_after(record, totals))
    columns = ["round", "outcome", "priors", "weighted", "quality", "gain", "strength"]
    total = drop = None
    verdict = "Its members vote for each step, and measure no gain: use `priorchain eval`."
    schema = env.client.schema(name)
    if was_revoted:
        verdict = "Members were forgotten, so its gains do not add up: use `priorchain eval`."
    elif measures_gain(schema, env.client.stated_privacy(schema)):
        total, drop = totals[-1] / MICRO, float(f"{gains.perplexity_drop(totals[-1]):.4f}")
        verdict = (
            f"By the validators' holdouts, perplexity is {gains.drop_in_words(totals[-1])} lower "
            f"than at the start ({total:.4f} nats per token)."
        )
    return Report(
        {"rounds": summaries, "total_gain": total, "perplexity_drop_percent": drop},
        table(summaries, columns) + (f"\n\n{verdict}" if summaries else ""),
    )


@command(commands)
def members(env: Env, name: SchemaName) -> Report:
    """Sum each member's rounds, scores, pay and losses, with the causes."""
    found = standings_in(env.client.rounds(name))
    names = [{"name": env.names.name(standing.address)} for standing in found]
    pairs = list(zip(names, found, strict=True))
    return Report(
        {"schema": name, "members": [named | standing.document() for named, standing in pairs]},
        table([named | documents.standing_row(standing) for named, standing in pairs]),
    )


@command(commands)
def sybil_bound(
    env: Env,
    name: SchemaName,
    round: Round = None,
    stake: Annotated[
        str | None, typer.Option(help="Certify against this stake, and count the seats it buys.")
    ] = None,
) -> Report:
    """Show the stake needed to set a sign alone, and the signs that a stake could not change."""
    tokens = None if stake is None else Amount.parse(stake)
    found = document(env.client.sybil_bound(name, round, stake=tokens))
    bound = found.pop("bound")
    return Report({"schema": name, "round": found.pop("round"), **bound, **found})


@command(commands)
def receipt(env: Env, transaction_id: str) -> Report:
    """Wait for a transaction, and show its receipt."""
    try:
        wanted = bytes.fromhex(transaction_id)
    except ValueError:
        raise Rejected(Reason.BAD_ARGUMENT, f"{transaction_id!r} is not hexadecimal") from None
    return Report(document(env.client.await_receipt(wanted)))


def round_summary(round: pb.Round) -> dict[str, Any]:
    whole = document(round)
    merged = whole["aggregate"] or {}
    return {
        "round": round.number,
        "outcome": whole["outcome"],
        "priors": sum(turn.act == pb.ACT_OPENED for turn in round.submissions),
        "weighted": sum(turn.weight > 0 for turn in round.submissions),
        "aggregate_id": merged.get("id"),
        **{name: merged.get(name) for name in ("quality", "gain", "strength")},
    }


def _client(env: Env, verify: bool, genesis: Path | None, header: str | None) -> Client:
    if not (verify or genesis or header):
        return env.client
    return env.connect(Anchors(env.home, genesis, header).required_for(env.client))


def _verification(env: Env, client: Client) -> dict[str, Any]:
    header = client.trusted_header
    if header is None:
        return {}
    Anchors(env.home).keep(header)
    return {"verified_by": str(header)}
