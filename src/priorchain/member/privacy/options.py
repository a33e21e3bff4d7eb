"""The options that ask for differential privacy, and the budgets that they open."""

import logging
import re
from functools import partial
from pathlib import Path
from typing import Self

from pydantic import model_validator

from priorchain.member.options import Options, flag, option
from priorchain.member.privacy.budgets import Budget, Plan, budgets_file
from priorchain_ledger import Reason, Rejected

log = logging.getLogger(__name__)

DELTA, ROUNDS, SAMPLING_RATE = 1e-5, 30, 0.25

_option = partial(option, panel="Privacy")


class Guarantee(Options):
    epsilon: float | None = _option("Differential privacy, over all rounds.", ge=0.1, le=50)
    delta: float | None = _option(f"Its δ; by default {DELTA:g}.", ge=1e-12, le=1e-2)
    privacy_unit: str | None = _option(
        "Protect all the records that share this key's value.", metavar="FIELD", min_length=1
    )
    private_rounds: int | None = _option(
        f"The rounds that a new budget lasts; by default {ROUNDS}.", ge=1, le=10_000
    )
    sampling_rate: float | None = _option(
        f"The share read each round; by default {SAMPLING_RATE}.", ge=1e-5, le=1
    )

    @model_validator(mode="after")
    def _needs_epsilon(self) -> Self:
        for name in PrivacyOptions.model_fields:
            if self.epsilon is None and name in self.model_fields_set:
                cause = f"{flag(name)} protects nothing without --epsilon"
                raise Rejected(Reason.BAD_ARGUMENT, cause)
        return self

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


class PrivacyOptions(Guarantee):
    budget: str | None = _option(
        "A budget of its own, for records that no other has used.", metavar="NAME", min_length=1
    )

    def open_budget(self, home: Path, *, is_validator: bool) -> Budget | None:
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
