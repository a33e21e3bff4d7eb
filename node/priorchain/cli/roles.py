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
from priorchain.cli.output import Report
from priorchain_ledger import Address, Amount, Reason, Rejected
from priorchain_ledger.hashing import digest

if TYPE_CHECKING:
    from priorchain.model.logits.reader import Reader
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
    max_tokens: texts.MaxTokens = texts.DEFAULT_MAX_TOKENS,
    rounds: Rounds = None,
    until_converged: Annotated[
        bool,
        typer.Option(
            "--until-converged", help="Stop, instead of resting, when there is nothing to add."
        ),
    ] = False,
    min_documents: Annotated[
        int,
        typer.Option(min=1, help="Say nothing of a token in fewer documents. 1 lifts the guard."),
    ] = 2,
) -> Report:
    """Fit and submit a prior each round. Priors are public, and reveal some of your text."""
    from priorchain.roles import Agent

    signer, owner, journal = _seat(env, name, key, account, pb.ROLE_AGENT)
    corpus = text_options.find(text)
    reader = _reader(env, name, model_options)
    passages = texts.sample(reader.model, corpus, max_tokens)
    read = texts.report(corpus)
    if (documents := len({passage.document for passage in passages})) < min_documents:
        raise Rejected(
            Reason.BAD_FILE,
            f"a prior says nothing of a token in fewer than {min_documents} documents, and the "
            f"text has {documents}: split it into more, or lift the guard with --min-documents 1",
        )

    from priorchain.model.logits.fitting import Learner

    reading = texts.read(reader, passages)
    learner = Learner(reading, texts.background(reader), min_documents)
    text_id = digest("text/1", min_documents, *map(repr, passages)).hex()
    agent = Agent(env.client, signer, name, journal, learner, text_id=text_id, account=owner)
    return _run(
        agent,
        {"tokens": len(reading)} | read,
        rounds,
        lambda s: until_converged and agent.has_converged(s),
    )


@command(agent_commands)
def submit(
    env: Env,
    name: SchemaName,
    key: KeyOption,
    prior: Annotated[
        Path, typer.Option(help="A .safetensors or .pt file with one tensor of nats.")
    ],
    account: Account = None,
    dead_zone: Annotated[float, typer.Option(min=0, help="Drop values no larger.")] = 0.0,
) -> Report:
    """Submit a prior of your own making, and wait for its round. No privacy guard applies."""
    from priorchain.model.own_prior import prior_from
    from priorchain.roles import Submitter

    signer, owner, journal = _seat(env, name, key, account, pb.ROLE_AGENT)
    mine = prior_from(prior, env.client.schema(name), dead_zone)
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
    corpus = text_options.find(text)
    reader = _reader(env, name, model_options)
    holdout = texts.read(reader, texts.sample(reader.model, corpus, max_tokens))
    read = texts.report(corpus)
    if not holdout.candidate_tokens:
        cause = f"the holdout has no usable token, since none is a candidate of {name}"
        raise Rejected(Reason.BAD_FILE, f"{cause}: this validator could only abstain")

    from priorchain.model.logits.judge import HoldoutJudge

    judge = HoldoutJudge(holdout, reader.schema.rules.probe)
    validator = Validator(env.client, signer, name, journal, judge, account=owner)
    return _run(validator, {"tokens": len(holdout)} | read, rounds, lambda status: False)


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


def _reader(env: Env, name: str, model_options: texts.ModelOptions) -> "Reader":
    from priorchain.model.logits.basis import Basis
    from priorchain.model.logits.reader import Reader

    schema = env.client.schema(name)
    data = env.client.basis(schema)
    basis = Basis.decode(schema, data)
    return Reader(model_options.load_for(schema, data, strict=True), schema, basis)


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
