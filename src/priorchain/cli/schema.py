"""priorchain schema"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from priorchain import v1 as pb
from priorchain.chain.readable import document
from priorchain.cli import carrying, proposals, seats, texts
from priorchain.cli.command import Env, KeyOption, SchemaName, TokensArgument, command
from priorchain.cli.kinds import KindName
from priorchain.cli.output import Report, fields, progress, table
from priorchain.cli.proposals import milliseconds, seconds
from priorchain.cli.wallet import committed
from priorchain.priors import MICRO, Rules, Schema
from priorchain_ledger import Address, Amount, Reason, Rejected
from priorchain_ledger.values import check_name

commands = typer.Typer()
commands.add_typer(seats.commands)
commands.add_typer(proposals.commands)
_DEFAULT = Rules()
_PENDING = (pb.PROPOSAL_STATUS_OPEN, pb.PROPOSAL_STATUS_APPROVED)


@command(commands)
def create(
    env: Env,
    name: SchemaName,
    key: KeyOption,
    sample: Annotated[
        list[Path], typer.Option(help=f"PUBLIC text like everyone's. {texts.TEXT_HELP}")
    ],
    text_options: texts.TextOptions,
    model_options: texts.NewModelOptions,
    kind: Annotated[
        KindName | None,
        typer.Option(
            help="An adapter is a LoRA on the inner layers; logits, the default, change the last."
        ),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="SCHEMA", help="Start from its bank, with its design."),
    ] = None,
    rank: Annotated[
        int | None, typer.Option(min=1, max=16, help="For adapters; by default 16, if it fits.")
    ] = None,
    features: Annotated[
        int | None,
        typer.Option(min=0, help="For logits: components, by default 256; 0 is a logit bias."),
    ] = None,
    candidates: Annotated[
        int | None, typer.Option(min=1, help="For logits: tokens to move; by default 1,024.")
    ] = None,
    max_tokens: Annotated[int, typer.Option(min=2, help="How much of the sample to read.")] = 4_000,
    protect_general: Annotated[
        bool | None,
        typer.Option(help="Keep the bank from changing the model on general text. On by default."),
    ] = None,
    allow: Annotated[
        list[str] | None, typer.Option(help="Seat only these, in either role.")
    ] = None,
    allow_validator: Annotated[
        list[str] | None, typer.Option(help="Seat only these, and those of --allow, as validators.")
    ] = None,
    admin: Annotated[
        list[str] | None, typer.Option(help="Who may change the members, or roll the bank back.")
    ] = None,
    approvals: proposals.Approvals = None,
    probe: Annotated[
        float | None,
        typer.Option(
            min=1e-6, max=8, help="For logits: in nats; by default, what suits the sample."
        ),
    ] = None,
    min_gain: Annotated[
        float | None,
        typer.Option(
            min=1e-6,
            max=16,
            help="Nats per token that an aggregate must gain: 0.001, or 0.0001 for adapters.",
        ),
    ] = None,
    min_signal: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=16,
            help="Nats that a prior must move validators' loss to be paid; 0 pays all who pass.",
        ),
    ] = None,
    min_stake: Annotated[str, typer.Option(help="The stake that a seat needs.")] = str(
        _DEFAULT.min_stake
    ),
    agent_reward: Annotated[str, typer.Option(help="Shared by the agents each round.")] = str(
        _DEFAULT.agent_reward
    ),
    validator_reward: Annotated[
        str, typer.Option(help="Shared by the validators each round.")
    ] = str(_DEFAULT.validator_reward),
    window: Annotated[float, seconds("The longest wait in each window.")] = _DEFAULT.window_ms
    / 1000,
    interval: Annotated[float, seconds("The least pause between rounds.")] = _DEFAULT.interval_ms
    / 1000,
    grace: Annotated[
        float | None, seconds("The wait once two thirds of the stake has acted; by default 300.")
    ] = None,
    fund: Annotated[
        str | None, typer.Option(metavar="AMOUNT", help="Put this much in the reward pool.")
    ] = None,
) -> Report:
    """Design a schema from sample text, and record it for good."""
    design = {"rank": rank, "features": features, "candidates": candidates, "probe": probe}
    old = None if source is None else env.client.schema(source)
    kind = _kind(kind, old, design | {"protect_general": protect_general})
    kind.refuse_unless(KindName.LOGITS, features=features, candidates=candidates, probe=probe)
    kind.refuse_unless(KindName.ADAPTER, rank=rank)
    rules = Rules(
        min_stake=Amount.parse(min_stake),
        agent_reward=Amount.parse(agent_reward, allow_zero=True),
        validator_reward=Amount.parse(validator_reward, allow_zero=True),
        window_ms=milliseconds(window),
        interval_ms=milliseconds(interval),
    )
    agents = tuple(map(env.address, allow or []))
    validators = (*agents, *map(env.address, allow_validator or []))
    admins = proposals.choose_admins(env, admin, approvals)
    # The wire's 0 means the default, so a grace of 0 goes as 1 ms, to be refused as too short.
    grace_ms = 0 if grace is None else milliseconds(grace) or 1
    pool = None if fund is None else Amount.parse(fund)
    signer = env.keys.unlock(key)
    _check_can_create(env, key, name, pool)
    is_first_protocol = env.client.status().protocol_version == 1
    if is_first_protocol and (admin or grace_ms or old or min_signal):
        cause = "--admin, --grace, --from and --min-signal need protocol 2, and this chain runs 1"
        raise Rejected(Reason.BAD_ARGUMENT, f"{cause}: see `priorchain upgrade status`")

    corpus = text_options.find(sample)
    loaded = model_options.load_to_pin()

    from priorchain.member.kinds import KINDS
    from priorchain.member.kinds.interface import DesignOptions
    from priorchain.member.models.pinning import pinned

    if old:
        schema, data, carried = carrying.carry_over(env, old, name, loaded, corpus, max_tokens)
    else:
        micro = None if probe is None else round(probe * MICRO)
        options = DesignOptions(max_tokens, protect_general, features, candidates, micro, rank)
        designed = KINDS[kind.basis_kind].design(loaded, name, corpus, options, progress)
        schema, data, carried = designed.schema, designed.basis_data, None
    schema, data = pinned(schema, data, loaded)
    read = {"revision": loaded.commit, "carried_bank": carried} | texts.report(corpus)
    usual_signal = 0 if is_first_protocol else KINDS[kind.basis_kind](schema, data).min_signal
    rules = replace(
        rules,
        probe=schema.rules.probe,
        min_quality=schema.rules.min_quality,
        min_gain=schema.rules.min_gain if min_gain is None else round(min_gain * MICRO),
        min_signal=usual_signal if min_signal is None else round(min_signal * MICRO),
    )
    schema = replace(
        schema,
        rules=rules,
        allowed_agents=agents,
        allowed_validators=validators,
        admins=tuple(map(Address, admins.admins)),
        approvals=admins.approvals,
        grace_ms=grace_ms,
        origin=carrying.origin_of(env, old.name) if old else None,
    )
    receipt = env.client.create_schema(signer, schema, data)
    if pool:
        env.client.fund(signer, name, pool)
    shape = f"{schema.elements} elements × {len(schema.candidates)} candidates"
    if schema.is_adapter:
        from priorchain.priors.layout import Layout

        layout = Layout.read(schema, data)
        shape = f"a LoRA of rank {layout.rank} on {len(layout.layers)} layers"
    shape += f", for commit {loaded.commit} of the model" if loaded.commit else ""
    if origin := schema.origin:
        shape += f", from the bank of {origin.schema} at round {origin.round}"
    return committed(f"Created {name}: {shape}", receipt, **show(env, name).document, **read)


def _kind(asked: KindName | None, old: Schema | None, design: dict[str, object]) -> KindName:
    if old is None:
        return asked or KindName.LOGITS
    kind = KindName.of(old)
    for option, value in (design | {"kind": None if asked == kind else asked}).items():
        if value is not None:
            cause = f"--from keeps the design of {old.name}, whose kind is {kind}"
            raise Rejected(Reason.BAD_ARGUMENT, f"{cause}: leave out --{option.replace('_', '-')}")
    return kind


def _check_can_create(env: Env, key: str, name: str, pool: Amount | None) -> None:
    """The node would refuse these too, but only after the model has read the whole sample."""
    account = env.client.account(env.keys.address(key))
    if not account.name:
        raise Rejected(Reason.NOT_REGISTERED, f"first run `priorchain register {key}`")
    if pool and pool >= account.balance:
        cause = f"cannot fund the pool with {pool}: the balance is {Amount(account.balance)}"
        raise Rejected(Reason.BALANCE_TOO_LOW, cause)
    try:
        env.client.schema_status(check_name(name))
    except Rejected as error:
        if error.reason != Reason.NOT_FOUND:
            raise
    else:
        raise Rejected(Reason.ALREADY_EXISTS, f"schema {name} already exists")


@command(commands)
def fund(env: Env, name: SchemaName, amount: TokensArgument, key: KeyOption) -> Report:
    """Add to a schema's reward pool. There is no taking it back."""
    tokens = Amount.parse(amount)
    receipt = env.client.fund(env.keys.unlock(key), name, tokens)
    return committed(
        f"Added {tokens} to the pool of {name}", receipt, schema=name, amount=str(tokens)
    )


@command(commands, "list")
def list_schemas(env: Env) -> Report:
    """List every schema."""
    schemas = [document(status) for status in env.client.schemas()]
    return Report(
        {"schemas": schemas}, table(schemas, ["name", "model_id", "closed_rounds", "pool"])
    )


@command(commands)
def show(env: Env, name: SchemaName) -> Report:
    """Show a schema's model, its terms as they are now, its pool, seats and open proposals."""
    schema = env.client.schema(name)
    definition = {"kind": KindName.of(schema)} | document(schema.to_wire())
    del definition["candidate_text"]
    definition["candidates"] = len(definition["candidates"])
    summary, pending = document(env.client.schema_status(name)) | definition, []
    if env.client.status().protocol_version >= 2:
        summary = _as_amended(summary, env.client.charter(name))
        pending = [p for p in env.client.proposals(name) if p.status in _PENDING]
    taken = [document(seat) for seat in env.client.seats(schema=name)]
    seat_table = table(env.names.label(taken), ["role", "address", "stake", "absence_ms"])
    text = f"{fields(env.names.label(summary))}\n\nseats:\n{seat_table}"
    text += f"\n\nproposals:\n{proposals.proposal_table(env, pending)}" if pending else ""
    return Report(summary | {"seats": taken, "proposals": list(map(document, pending))}, text)


def _as_amended(summary: dict[str, Any], charter: pb.Charter) -> dict[str, Any]:
    now = document(charter)
    amended = summary | {term: now[term] for term in ("admins", "approvals", "grace_ms")}
    amended["rules"] = summary["rules"] | {term: now[term] for term in ("window_ms", "interval_ms")}
    for role in ("agents", "validators"):
        amended[f"open_to_all_{role}"] = now[role]["open"]
        amended |= {f"{state}_{role}": now[role][state] for state in ("allowed", "expelled")}
    return amended
