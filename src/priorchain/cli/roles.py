"""priorchain agent, and priorchain validator"""

from pathlib import Path
from typing import Annotated

import typer

from priorchain import v1 as pb
from priorchain.chain.readable import document
from priorchain.cli import texts
from priorchain.cli.command import Env, KeyOption, SchemaName, command
from priorchain.cli.output import Report
from priorchain.cli.privacy import PrivacyOptions
from priorchain.cli.seating import Account, Rounds, Seating, stopping_on_signals
from priorchain.cli.work import LearnerOptions, Sources, Work

agent_commands, validator_commands = typer.Typer(), typer.Typer()


@command(agent_commands, "run")
def run_agent(
    env: Env,
    name: SchemaName,
    key: KeyOption,
    text: texts.Text,
    text_options: texts.TextOptions,
    model_options: texts.ModelOptions,
    learner_options: LearnerOptions,
    privacy: PrivacyOptions,
    account: Account = None,
    rounds: Rounds = None,
    until_converged: Annotated[
        bool,
        typer.Option(
            "--until-converged", help="Stop, instead of resting, when there is nothing to add."
        ),
    ] = False,
) -> Report:
    """Submit a prior each round. Priors are public: without --epsilon, they reveal your text."""
    from priorchain.roles.member import Roles

    seating = Seating.unlock(env, name, key, account, pb.ROLE_AGENT)
    with seating.opening_earlier_seals():
        sources = Sources(options=text_options, text=text, learner=learner_options, privacy=privacy)
        work = Work(seating, sources, model_options)

    def is_done(status: pb.SchemaStatus) -> bool:
        return until_converged and work.agent is not None and work.agent.has_converged(status)

    played = seating.play(Roles(work.participants, work), rounds, is_done)
    return Report({"schema": name} | work.report | played)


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
    from priorchain.member.serving.portable import PortableBank
    from priorchain.model.own_prior import prior_from, step_to_adapter
    from priorchain.roles import Submitter

    seating = Seating.unlock(env, name, key, account, pb.ROLE_AGENT)
    source = (
        step_to_adapter(prior, PortableBank.fetch(env.client, name)) if prior.is_dir() else prior
    )
    mine = prior_from(source, env.client.schema(name), dead_zone)
    submitter = Submitter(*seating.place(pb.ROLE_AGENT), mine, account=seating.account)
    with stopping_on_signals(submitter):
        round = submitter.submit()
    (turn,) = (turn for turn in round.submissions if turn.address == seating.account)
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
    privacy: PrivacyOptions,
    account: Account = None,
    max_tokens: texts.MaxTokens = texts.DEFAULT_MAX_TOKENS,
    rounds: Rounds = None,
) -> Report:
    """Score each round's priors and their aggregate on your holdout text."""
    from priorchain.roles.member import Roles

    seating = Seating.unlock(env, name, key, account, pb.ROLE_VALIDATOR)
    with seating.opening_earlier_seals():
        sources = Sources(
            options=text_options, holdout=text, holdout_tokens=max_tokens, privacy=privacy
        )
        work = Work(seating, sources, model_options)
    played = seating.play(Roles(work.participants, work), rounds)
    return Report({"schema": name} | work.report | played)
