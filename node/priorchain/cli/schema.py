"""priorchain schema"""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from priorchain import v1 as pb
from priorchain.chain.readable import document
from priorchain.cli import texts
from priorchain.cli.command import Env, KeyOption, SchemaName, TokensArgument, command
from priorchain.cli.kinds import KindName
from priorchain.cli.output import Report, fields, progress, table
from priorchain.cli.wallet import committed
from priorchain.priors import MICRO, Rules
from priorchain_ledger import Amount, Reason, Rejected
from priorchain_ledger.values import check_name

commands = typer.Typer()
_DEFAULT = Rules()


class RoleName(StrEnum):
    AGENT = "agent"
    VALIDATOR = "validator"

    @property
    def number(self) -> pb.Role.ValueType:
        return pb.Role.Value(f"ROLE_{self.name}")


def _seconds(help: str) -> Any:
    return typer.Option(min=0, max=10**9, metavar="SECONDS", help=help)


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
        KindName,
        typer.Option(help="An adapter is a LoRA on the inner layers; logits change the last one."),
    ] = KindName.LOGITS,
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
    min_stake: Annotated[str, typer.Option(help="The stake that a seat needs.")] = str(
        _DEFAULT.min_stake
    ),
    agent_reward: Annotated[str, typer.Option(help="Shared by the agents each round.")] = str(
        _DEFAULT.agent_reward
    ),
    validator_reward: Annotated[
        str, typer.Option(help="Shared by the validators each round.")
    ] = str(_DEFAULT.validator_reward),
    window: Annotated[float, _seconds("The longest wait in each window.")] = _DEFAULT.window_ms
    / 1000,
    interval: Annotated[float, _seconds("The least pause between rounds.")] = _DEFAULT.interval_ms
    / 1000,
) -> Report:
    """Design a schema from sample text, and record it for good."""
    kind.refuse_unless(KindName.LOGITS, features=features, candidates=candidates, probe=probe)
    kind.refuse_unless(KindName.ADAPTER, rank=rank)
    rules = Rules(
        min_stake=Amount.parse(min_stake),
        agent_reward=Amount.parse(agent_reward, allow_zero=True),
        validator_reward=Amount.parse(validator_reward, allow_zero=True),
        window_ms=round(window * 1000),
        interval_ms=round(interval * 1000),
    )
    agents = tuple(map(env.address, allow or []))
    validators = (*agents, *map(env.address, allow_validator or []))
    signer = env.keys.unlock(key)
    _check_can_create(env, key, name)

    corpus = text_options.find(sample)
    loaded = model_options.load_to_pin()

    from priorchain.model.kind import DesignOptions
    from priorchain.model.kinds import KINDS
    from priorchain.model.pinning import pinned

    micro_probe = None if probe is None else round(probe * MICRO)
    options = DesignOptions(max_tokens, protect_general, features, candidates, micro_probe, rank)
    designed = KINDS[kind.basis_kind].design(loaded, name, corpus, options, progress)
    schema, data = pinned(designed.schema, designed.basis_data, loaded)
    read = {"revision": loaded.commit} | texts.report(corpus)
    rules = replace(
        rules,
        probe=schema.rules.probe,
        min_quality=schema.rules.min_quality,
        min_gain=schema.rules.min_gain if min_gain is None else round(min_gain * MICRO),
    )
    schema = replace(schema, rules=rules, allowed_agents=agents, allowed_validators=validators)
    receipt = env.client.create_schema(signer, schema, data)
    shape = f"{schema.elements} elements × {len(schema.candidates)} candidates"
    if schema.is_adapter:
        from priorchain.priors.layout import Layout

        layout = Layout.read(schema, data)
        shape = f"a LoRA of rank {layout.rank} on {len(layout.layers)} layers"
    shape += f", for commit {loaded.commit} of the model" if loaded.commit else ""
    return committed(f"Created {name}: {shape}", receipt, **show(env, name).document, **read)


def _check_can_create(env: Env, key: str, name: str) -> None:
    """The node would refuse these too, but only after the model has read the whole sample."""
    if not env.client.account(env.keys.address(key)).name:
        raise Rejected(Reason.NOT_REGISTERED, f"first run `priorchain register {key}`")
    try:
        env.client.schema_status(check_name(name))
    except Rejected as error:
        if error.reason != Reason.NOT_FOUND:
            raise
    else:
        raise Rejected(Reason.ALREADY_EXISTS, f"schema {name} already exists")


@command(commands)
def join(
    env: Env, name: SchemaName, key: KeyOption, role: Annotated[RoleName, typer.Option("--as")]
) -> Report:
    """Take a seat. It counts from the next round that opens."""
    receipt = env.client.join(env.keys.unlock(key), name, role.number)
    return committed(f"Joined {name} as {role}", receipt, schema=name, role=role)


@command(commands)
def leave(
    env: Env,
    name: SchemaName,
    key: KeyOption,
    role: Annotated[RoleName | None, typer.Option("--as", help="Needed if you hold both.")] = None,
) -> Report:
    """Give up a seat. An open round still counts it."""
    signer = env.keys.unlock(key)
    if role is None:
        seats = [seat.role for seat in env.client.seats(schema=name, address=signer.address)]
        if not seats:
            raise Rejected(Reason.NOT_SEATED, f"{key} has no seat in {name}")
        if len(seats) > 1:
            raise Rejected(
                Reason.BAD_ARGUMENT, f"{key} has two seats in {name}: choose one with --as"
            )
        (role,) = (role for role in RoleName if role.number in seats)
    receipt = env.client.leave(signer, name, role.number)
    return committed(f"Left {name} as {role}", receipt, schema=name, role=role)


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
    """Show a schema's model, rules, pool and seats."""
    schema = env.client.schema(name)
    definition = {"kind": KindName.of(schema)} | document(schema.to_wire())
    del definition["candidate_text"]
    definition["candidates"] = len(definition["candidates"])
    seats = [document(seat) for seat in env.client.seats(schema=name)]
    summary = document(env.client.schema_status(name)) | definition
    seat_table = table(seats, ["role", "address", "stake", "absence_ms"])
    return Report(summary | {"seats": seats}, f"{fields(summary)}\n\nseats:\n{seat_table}")
