"""priorchain agent, and priorchain validator"""

import logging
import math
import signal
from collections.abc import Callable
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from priorchain import v1 as pb
from priorchain.cli.command import Env, KeyOption, SchemaName, command
from priorchain.cli.output import Report, progress
from priorchain.model.corpus import read_documents
from priorchain_ledger import Amount, Reason, Rejected
from priorchain_ledger.hashing import digest

if TYPE_CHECKING:
    from priorchain.model.reading import Reading
    from priorchain.roles.participant import Participant

log = logging.getLogger(__name__)
agent_commands, validator_commands = typer.Typer(), typer.Typer()

Text = Annotated[list[Path], typer.Option(help="A UTF-8 file or a folder. May be repeated.")]
Model = Annotated[
    str | None, typer.Option(help="Where to load the schema's model from, if not by its id.")
]
MaxTokens = Annotated[int, typer.Option(min=2, help="How much of the text to read.")]
Rounds = Annotated[
    int | None, typer.Option(min=1, help="Stop once this many more rounds have closed.")
]
DEFAULT_MAX_TOKENS = 10_000


@command(agent_commands, "run")
def run_agent(
    env: Env,
    name: SchemaName,
    key: KeyOption,
    text: Text,
    model: Model = None,
    max_tokens: MaxTokens = DEFAULT_MAX_TOKENS,
    rounds: Rounds = None,
    until_converged: Annotated[
        bool,
        typer.Option(
            "--until-converged", help="Stop, instead of resting, when there is nothing to add."
        ),
    ] = False,
) -> Report:
    """Fit and submit a prior each round. Priors are public, and reveal some of your text."""
    from priorchain.roles import Agent, Journal
    from priorchain.roles.participant import require_seat

    signer = env.keys.unlock(key)
    require_seat(env.client, signer.address, name, pb.ROLE_AGENT)
    documents = read_documents(text)
    reading = _read(env, name, documents, model, max_tokens)

    from priorchain.roles.honest import learn_from

    journal = Journal.under(env.home, env.client.chain_id, name, signer.address, pb.ROLE_AGENT)
    text_id = digest("text/1", max_tokens, *documents).hex()
    agent = Agent(env.client, signer, name, journal, learn_from(reading), text_id=text_id)
    return _run(agent, len(reading), rounds, lambda s: until_converged and agent.has_converged(s))


@command(validator_commands, "run")
def run_validator(
    env: Env,
    name: SchemaName,
    key: KeyOption,
    text: Text,
    model: Model = None,
    max_tokens: MaxTokens = DEFAULT_MAX_TOKENS,
    rounds: Rounds = None,
) -> Report:
    """Score each round's priors and their aggregate on your holdout text."""
    from priorchain.roles import Journal, Validator
    from priorchain.roles.participant import require_seat

    signer = env.keys.unlock(key)
    require_seat(env.client, signer.address, name, pb.ROLE_VALIDATOR)
    holdout = _read(env, name, read_documents(text), model, max_tokens)
    if not holdout.candidate_tokens:
        cause = f"the holdout has no usable token, since none is a candidate of {name}"
        raise Rejected(Reason.BAD_FILE, f"{cause}: this validator could only abstain")

    from priorchain.roles.honest import HoldoutJudge

    journal = Journal.under(env.home, env.client.chain_id, name, signer.address, pb.ROLE_VALIDATOR)
    judge = HoldoutJudge(holdout, env.client.schema(name).rules.probe)
    validator = Validator(env.client, signer, name, journal, judge)
    return _run(validator, len(holdout), rounds, lambda status: False)


def _read(
    env: Env, name: str, documents: list[str], model: str | None, max_tokens: int
) -> "Reading":
    from priorchain.model.basis import Basis
    from priorchain.model.language_model import LanguageModel
    from priorchain.model.reading import read_for_schema

    schema = env.client.schema(name)
    basis = Basis.decode(schema, env.client.basis(schema))
    loaded = LanguageModel(model or schema.model_id)
    passages = loaded.passages(documents, max_tokens)
    tokens = sum(map(len, passages))
    if tokens >= max_tokens - 1:
        log.info("Using %d tokens, taken from the files in turn: --max-tokens reads more", tokens)
    with progress(f"Reading {tokens} tokens", tokens) as advance:
        return read_for_schema(loaded, schema, basis, passages, advance)


def _run(
    participant: "Participant",
    tokens: int,
    rounds: int | None,
    is_done: Callable[[pb.SchemaStatus], bool],
) -> Report:
    client, name = participant.client, participant.schema
    first, height = client.schema_status(name).closed_rounds, client.status().height
    with ExitStack() as restore:
        # Not by an exception: one that lands inside gRPC can leave its channel unable to close.
        for stop in (signal.SIGINT, signal.SIGTERM):
            restore.callback(
                signal.signal, stop, signal.signal(stop, lambda *_: participant.stop())
            )
        participant.run(lambda s: s.closed_rounds - first >= (rounds or math.inf) or is_done(s))
    payouts = takewhile(lambda p: p.height > height, client.payouts(participant.key.address))
    ours = [payout for payout in payouts if payout.schema == name]
    status = client.schema_status(name)
    return Report(
        {
            "schema": name,
            "tokens": tokens,
            "rounds": status.closed_rounds - first,
            "earned": str(Amount(sum(payout.reward for payout in ours))),
            "burned": str(Amount(sum(payout.burned for payout in ours))),
            "bank_id": status.bank_id.hex(),
        }
    )
