"""The options that choose a member's privacy."""

from dataclasses import replace
from functools import partial

from priorchain.member.options import Options, flag, option
from priorchain.member.privacy.budgets import Plan
from priorchain_ledger import Reason, Rejected

DELTA, ROUNDS, SAMPLING_RATE = 1e-5, 30, 0.25
LEAST_EPSILON, MOST_EPSILON = 0.1, 50

_option = partial(option, panel="Privacy")


class Guarantee(Options):
    epsilon: float | None = _option(
        "Differential privacy, over all rounds.", ge=LEAST_EPSILON, le=MOST_EPSILON
    )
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

    def refuse_idle_settings(self) -> None:
        for name in SETTINGS:
            if self.epsilon is None and getattr(self, name, None) is not None:
                cause = f"{flag(name)} protects nothing without --epsilon"
                raise Rejected(Reason.BAD_ARGUMENT, cause)

    def refuse_rounds(self) -> None:
        for name in ("private_rounds", "sampling_rate"):
            if getattr(self, name) is not None:
                cause = "each record is read once, and later rounds cost no privacy"
                raise Rejected(Reason.BAD_ARGUMENT, f"leave out {flag(name)}: {cause}")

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


class NoPrivacyOptions(Options):
    epsilon: float | None = _option(
        "Differential privacy, over all rounds; by default the schema's, up to 8.",
        ge=LEAST_EPSILON,
        le=MOST_EPSILON,
    )
    no_privacy: bool = _option("Publish with no noise. Others can then recognise records.", False)


class PrivacyOptions(NoPrivacyOptions, Guarantee):
    budget: str | None = _option(
        "A budget of its own, for records that no other has used.",
        metavar="NAME",
        pattern=r"^[\w.-]{1,64}$",
    )
    accept_uncounted: bool = _option(
        "Go on although this home cannot count all that was published before.", False
    )

    def plan_for(self, *, is_validator: bool) -> Plan | None:
        return self.plan(self.budget or "default", is_validator=is_validator)

    def plan_for_series(self, series: str) -> Plan | None:
        """For a kind that releases each unit once, for both roles."""
        plan = self.plan()
        name = f"{self.budget or 'default'}/{series}"
        return plan and replace(plan, name=name, releases=1, sampling_rate=1.0, series=series)


# What a member chooses once for a schema, with privacy.
SETTINGS = (*Guarantee.model_fields, "budget")
