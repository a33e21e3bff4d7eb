"""priorchain privacy, and the options that ask for differential privacy."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from priorchain.cli.command import Env, Options, command
from priorchain.cli.output import Report
from priorchain.member.privacy.budgets import Budget, Plan, Spending, spendings
from priorchain.member.privacy.mechanism import best_guess
from priorchain_ledger import Reason, Rejected

log = logging.getLogger(__name__)

commands = typer.Typer()

DELTA, ROUNDS, SAMPLING_RATE = 1e-5, 30, 0.25
_WHY_NOT_LOGITS = (
    "a logit prior names the very tokens that its text used, by which positions it fills, and "
    "noise would fill them all: use a schema of kind adapter"
)


def _option(help: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, help=help, rich_help_panel="Privacy", **settings)


@dataclass(frozen=True, kw_only=True)
class Guarantee(Options):
    epsilon: Annotated[
        float | None, _option("Differential privacy, over all rounds.", min=0.1, max=50)
    ] = None
    delta: Annotated[
        float | None, _option(f"Its δ; by default {DELTA:g}.", min=1e-12, max=1e-2)
    ] = None
    privacy_unit: Annotated[
        str | None,
        _option("Protect all the records that share this key's value.", metavar="FIELD"),
    ] = None
    private_rounds: Annotated[
        int | None,
        _option(f"The rounds that a new budget lasts; by default {ROUNDS}.", min=1, max=10_000),
    ] = None
    sampling_rate: Annotated[
        float | None,
        _option(f"The share read each round; by default {SAMPLING_RATE}.", min=1e-5, max=1),
    ] = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            flag = f"--{name.replace('_', '-')}"
            if value is not None and self.epsilon is None:
                raise Rejected(Reason.BAD_ARGUMENT, f"{flag} protects nothing without --epsilon")
            if value != value or value == "":  # NaN passes every range
                raise Rejected(Reason.BAD_ARGUMENT, f"{flag} cannot be {value!r}")

    def check(self, *, is_adapter: bool, limits_tokens: bool = False) -> None:
        if self.epsilon is not None and not is_adapter:
            raise Rejected(Reason.BAD_ARGUMENT, f"cannot use --epsilon: {_WHY_NOT_LOGITS}")
        if self.epsilon is not None and limits_tokens:
            cause = "one record could then push another out. To read less, lower --sampling-rate"
            raise Rejected(Reason.BAD_ARGUMENT, f"--epsilon allows no limit on tokens, as {cause}")

    def plan(self, name: str = "default", *, is_validator: bool = False) -> Plan | None:
        """A validator casts two ballots a round, and its holdout is small enough to read whole."""
        if self.epsilon is None:
            return None
        return Plan(
            name=f"{name}/{'validator' if is_validator else 'agent'}",
            epsilon=self.epsilon,
            delta=self.delta or DELTA,
            releases=(self.private_rounds or ROUNDS) * (2 if is_validator else 1),
            sampling_rate=self.sampling_rate or (1.0 if is_validator else SAMPLING_RATE),
            unit=(self.privacy_unit or "").strip().casefold(),
        )


@dataclass(frozen=True, kw_only=True)
class PrivacyOptions(Guarantee):
    budget: Annotated[
        str | None,
        _option("A budget of its own, for records that no other has used.", metavar="NAME"),
    ] = None

    def open(self, home: Path, *, is_validator: bool) -> Budget | None:
        if self.budget and not re.fullmatch(r"[\w.-]{1,64}", self.budget):
            cause = "a budget's name has up to 64 letters, digits, dots, hyphens and underscores"
            raise Rejected(Reason.BAD_NAME, cause)
        plan = self.plan(self.budget or "default", is_validator=is_validator)
        return Budget(budgets_file(home), plan) if plan else None

    def warn_if_off(self, home: Path, *, validates: bool) -> None:
        if self.epsilon is not None:
            return
        if budgets_file(home).exists():
            cause = "this run has no --epsilon, so it ends the guarantee for every record it reads"
            log.warning("warning: this home has privacy budgets, but %s", cause)
        if validates:
            cause = "an agent can use them to test whether a record is in your holdout"
            log.warning("warning: ballots are public, and without --epsilon %s", cause)


def budgets_file(home: Path) -> Path:
    return home / "privacy.db"


@command(commands, talks_to_node=False)
def privacy(env: Env) -> Report:
    """Show what this home has spent of its privacy budgets, and what that means."""
    found = [_describe(one) for one in spendings(budgets_file(env.home))]
    nothing = f"Nothing in {env.home} has run with --epsilon, so it has no privacy guarantee."
    caveat = "This covers only runs with --epsilon in this home."
    paragraphs = [*(one["meaning"] for one in found), caveat] if found else [nothing]
    return Report({"budgets": found}, "\n\n".join(paragraphs))


def _describe(one: Spending) -> dict[str, Any]:
    spent, left = one.spent(), one.releases_left()
    what = "ballots" if one.name.endswith("/validator") else "priors"
    whom = f"all the records of one {one.unit!r}" if one.unit else "one record"
    meaning = (
        f"{one.name}: ε = {spent:.2f} of {one.epsilon:g} is spent, at δ = {one.delta:g}, on "
        f"{one.releases} {what}. There is room for {left} more.\nSomeone who has {whom}, knows "
        "everything else, and starts at even odds can tell whether you used that in at most "
        f"{best_guess(spent, one.delta):.2%} of tries."
    )
    return {
        "name": one.name,
        "unit": one.unit or None,
        "epsilon": one.epsilon,
        "delta": one.delta,
        "spent": spent,
        "releases": one.releases,
        "releases_left": left,
        **vars(one.mechanism),
        "meaning": meaning,
    }
