"""priorchain agent, and priorchain validator"""

import math
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.chain.readable import document
from priorchain.cli import texts
from priorchain.cli.command import Env, KeyOption, SchemaName, command
from priorchain.cli.kinds import KindName
from priorchain.cli.output import Report, progress
from priorchain.priors import Schema
from priorchain_ledger import Address, Amount, Reason, Rejected

if TYPE_CHECKING:
    from priorchain.model.kind import Kind
    from priorchain.model.language_model import LanguageModel
    from priorchain.roles import Journal
    from priorchain.roles.participant import Participant

agent_commands, validator_commands = typer.Typer(), typer.Typer()

Rounds = Annotated[
    int | None, typer.Option(min=1, help="Stop once this many more rounds have closed.")
]
Account = Annotated[
    str | None,
    typer.Option(metavar="WHO", help="The seat's owner, if --key is an operating key of theirs."),
]


@command(agent_commands, "run")
def run_agent(
    env: Env,
    name: SchemaName,
    key: KeyOption,
    text: texts.Text,
    text_options: texts.TextOptions,
    model_options: texts.ModelOptions,
    account: Account = None,
    max_tokens: Annotated[
        int | None,
        typer.Option(min=2, help="How much text to use: by default all, or 10,000 for logits."),
    ] = None,
    rounds: Rounds = None,
    until_converged: Annotated[
        bool,
        typer.Option(
            "--until-converged", help="Stop, instead of resting, when there is nothing to add."
        ),
    ] = False,
    min_documents: Annotated[
        int | None,
        typer.Option(
            min=1, help="For logits: say nothing of a token in fewer, by default 2. 1 lifts it."
        ),
    ] = None,
    round_tokens: Annotated[
        int | None,
        typer.Option(min=1, help="For adapters: tokens to train on in each round."),
    ] = None,
) -> Report:
    """Fit and submit a prior each round. Priors are public, and reveal some of your text."""
    from priorchain.roles import Agent

    signer, owner, journal = _seat(env, name, key, account, pb.ROLE_AGENT)
    with _opening_earlier_seal(env, name, signer, owner, journal, pb.ROLE_AGENT):
        schema = env.client.schema(name)
        KindName.of(schema).refuse_unless(KindName.LOGITS, min_documents=min_documents)
        KindName.of(schema).refuse_unless(KindName.ADAPTER, round_tokens=round_tokens)
        corpus = text_options.find(text)
        kind, model = _load(env, schema, model_options)

        from priorchain.model.kind import LearningOptions

        options = LearningOptions(max_tokens, min_documents, round_tokens, journal.learner_file)
        work = kind.learn(model, corpus, options, progress)
    agent = Agent(
        env.client,
        signer,
        name,
        journal,
        work.behaviour,
        text_id=work.text_id,
        account=owner,
        is_exhausted=work.is_exhausted,
    )
    read = {"tokens": work.tokens} | texts.report(corpus)
    return _run(agent, read, rounds, lambda s: until_converged and agent.has_converged(s))


@command(agent_commands)
def submit(
    env: Env,
    name: SchemaName,
    key: KeyOption,
    prior: Annotated[
        Path, typer.Option(help="A .safetensors or .pt file of one tensor, or a PEFT folder.")
    ],
    account: Account = None,
    dead_zone: Annotated[float, typer.Option(min=0, help="Drop values no larger.")] = 0.0,
) -> Report:
    """Submit a prior of your own making, and wait for its round. No privacy guard applies."""
    from priorchain.model.own_prior import prior_from, step_to_adapter
    from priorchain.model.portable import PortableBank
    from priorchain.roles import Submitter

    signer, owner, journal = _seat(env, name, key, account, pb.ROLE_AGENT)
    source = (
        step_to_adapter(prior, PortableBank.fetch(env.client, name)) if prior.is_dir() else prior
    )
    mine = prior_from(source, env.client.schema(name), dead_zone)
    submitter = Submitter(env.client, signer, name, journal, mine, account=owner)
    with _stopping_on_signals(submitter):
        round = submitter.submit()
    (turn,) = (turn for turn in round.submissions if turn.address == owner)
    found = {"schema": name, "round": round.number, "outcome": document(round)["outcome"]}
    return Report(found | document(turn) | {"nonzeros": mine.nonzeros})


@command(validator_commands, "run")
def run_validator(
    env: Env,
    name: SchemaName,
    key: KeyOption,
    text: texts.Text,
    text_options: texts.TextOptions,
    model_options: texts.ModelOptions,
    account: Account = None,
    max_tokens: texts.MaxTokens = texts.DEFAULT_MAX_TOKENS,
    rounds: Rounds = None,
) -> Report:
    """Score each round's priors and their aggregate on your holdout text."""
    from priorchain.roles import Validator

    signer, owner, journal = _seat(env, name, key, account, pb.ROLE_VALIDATOR)
    with _opening_earlier_seal(env, name, signer, owner, journal, pb.ROLE_VALIDATOR):
        corpus = text_options.find(text)
        kind, model = _load(env, env.client.schema(name), model_options)
        judge, tokens = kind.judge(model, corpus, max_tokens, progress)
    validator = Validator(env.client, signer, name, journal, judge, account=owner)
    return _run(validator, {"tokens": tokens} | texts.report(corpus), rounds, lambda status: False)


def _seat(
    env: Env, name: str, key: str, account: str | None, role: pb.Role.ValueType
) -> tuple[Key, Address, "Journal"]:
    """Refuse now what the node would refuse only once the model has read the text."""
    from priorchain.roles import Journal
    from priorchain.roles.participant import require_seat

    signer = env.keys.unlock(key)
    owner = env.address(account) if account else signer.address
    if signer.address not in (owner, *env.client.account(owner).operators):
        advice = f"its owner must run `priorchain authorise KEY {signer.address}`"
        raise Rejected(Reason.NOT_AUTHORISED, f"{key} is no operating key of {account}: {advice}")
    require_seat(env.client, owner, name, role)
    return signer, owner, Journal.under(env.home, env.client.chain_id, name, owner, role)


def _load(env: Env, schema: Schema, options: texts.ModelOptions) -> "tuple[Kind, LanguageModel]":
    from priorchain.model.kinds import kind_of

    kind = kind_of(schema, env.client.basis(schema))
    return kind, options.load_for(schema, kind.basis_data, strict=True)


@contextmanager
def _opening_earlier_seal(
    env: Env, name: str, key: Key, owner: Address, journal: "Journal", role: pb.Role.ValueType
) -> Iterator[None]:
    """Loading may be slow or be refused, and neither must cost the bond of an earlier run."""
    from priorchain.roles.opener import Opener

    opener = Opener(env.client, key, name, journal, role, account=owner)
    opener.open_if_due()
    try:
        yield
    except Rejected:
        with _stopping_on_signals(opener):
            opener.wait_and_open()
        raise


@contextmanager
def _stopping_on_signals(participant: "Participant") -> Iterator[None]:
    with ExitStack() as restore:
        # Not by an exception: one that lands inside gRPC can leave its channel unable to close.
        for stop in (signal.SIGINT, signal.SIGTERM):
            before = signal.signal(stop, lambda *_: participant.stop())
            restore.callback(signal.signal, stop, before)
        yield


def _run(
    participant: "Participant",
    read: dict[str, Any],
    rounds: int | None,
    is_done: Callable[[pb.SchemaStatus], bool],
) -> Report:
    client, name = participant.client, participant.schema
    first, height = client.schema_status(name).closed_rounds, client.status().height
    with _stopping_on_signals(participant):
        participant.run(lambda s: s.closed_rounds - first >= (rounds or math.inf) or is_done(s))
    payouts = takewhile(lambda p: p.height > height, client.payouts(participant.account))
    ours = [payout for payout in payouts if payout.schema == name]
    status = client.schema_status(name)
    return Report(
        {
            "schema": name,
            **read,
            "rounds": status.closed_rounds - first,
            "earned": str(Amount(sum(payout.reward for payout in ours))),
            "burned": str(Amount(sum(payout.burned for payout in ours))),
            "bank_id": status.bank_id.hex(),
        }
    )
