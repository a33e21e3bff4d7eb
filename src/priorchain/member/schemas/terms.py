"""What a schema's creator decides besides its design: members, admins, pay and timing."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from priorchain import v1 as pb
from priorchain.member.options import Options, Tokens, TokensOrZero, Who, option
from priorchain.priors import MICRO, Rules, Schema
from priorchain_ledger import Reason, Rejected

MAX_SECONDS, MAX_ADMINS = 10**9, 32

_USUAL = Rules()
_people = partial(option, default=(), metavar="WHO", typed_as=list[str])
_amount = partial(option, metavar="AMOUNT", typed_as=str)
_seconds = partial(option, metavar="SECONDS", ge=0, le=MAX_SECONDS)


class Terms(Options):
    allow: tuple[Who, ...] = _people("A member besides you, in either role. May be repeated.")
    allow_validator: tuple[Who, ...] = _people("One who may only be a validator.")
    open: bool = option("Admit anyone who has the stake.", False)
    admin: tuple[Who, ...] = _people(
        "Who may change the members, or roll the bank back: by default the members, or you."
    )
    no_admins: bool = option("Nobody can ever expel a member, or roll the bank back.", False)
    approvals: int | None = option(
        "How many admins must approve; by default more than half.", ge=1, le=MAX_ADMINS
    )
    min_gain: float | None = option(
        "Nats per token that an aggregate must gain: 0.001, or 0.0001 for adapters.", ge=1e-6, le=16
    )
    min_signal: float | None = option(
        "Pay each prior that moves validators' loss by so many nats, with no test of its work.",
        ge=0,
        le=16,
    )
    min_stake: Tokens = _amount("The stake that a seat needs.", _USUAL.min_stake)
    agent_reward: TokensOrZero = _amount("Shared by the agents each round.", _USUAL.agent_reward)
    validator_reward: TokensOrZero = _amount(
        "Shared by the validators each round.", _USUAL.validator_reward
    )
    window: float = _seconds("The longest wait in each window.", _USUAL.window_ms / 1_000)
    interval: float = _seconds("The least pause between rounds.", _USUAL.interval_ms / 1_000)
    grace: float | None = _seconds(
        "The wait once two thirds of the stake has acted; by default 300."
    )
    force: bool = option("With --from: go on even if the bank harms the model.", False)
    fund: Tokens | None = _amount("Put this much in the reward pool. Closing returns the rest.")

    def inheriting(self, source: Schema, charter: pb.Charter, *, with_signal: bool) -> "Terms":
        """With the source's pay, and its timing as it is now, wherever none was given."""
        rules = source.rules
        theirs: dict[str, Any] = {
            "min_gain": rules.min_gain / MICRO,
            "min_stake": rules.min_stake,
            "agent_reward": rules.agent_reward,
            "validator_reward": rules.validator_reward,
            "window": charter.window_ms / 1_000,
            "interval": charter.interval_ms / 1_000,
            "grace": charter.grace_ms / 1_000 or None,
        }
        # What can be asked of a prior depends on the schema's privacy.
        if with_signal and not rules.pays_for_work:
            theirs["min_signal"] = rules.min_signal / MICRO
        given = self.model_fields_set
        return self.model_copy(update={k: v for k, v in theirs.items() if k not in given})

    def applied_to(self, designed: Schema, name: str) -> Schema:
        """Of the design's rules, only those that come of its kind are kept."""
        own = designed.rules
        rules = Rules(
            min_stake=self.min_stake,
            agent_reward=self.agent_reward,
            validator_reward=self.validator_reward,
            window_ms=milliseconds(self.window),
            interval_ms=milliseconds(self.interval),
            probe=own.probe,
            min_quality=own.min_quality,
            min_gain=own.min_gain if self.min_gain is None else round(self.min_gain * MICRO),
            min_signal=own.min_signal
            if self.min_signal is None
            else round(self.min_signal * MICRO),
            pays_for_work=own.pays_for_work and self.min_signal is None,
        )
        return replace(
            designed,
            name=name,
            rules=rules,
            # The wire's 0 means the default, so a grace of 0 goes as 1 ms, and is refused as short.
            grace_ms=0 if self.grace is None else milliseconds(self.grace) or 1,
        )


def milliseconds(seconds: float) -> int:
    return round(seconds * 1_000)


def choose_admins(addresses: Iterable[str], approvals: int | None) -> pb.Admins:
    admins = list(dict.fromkeys(addresses))
    if approvals and approvals > len(admins):
        cause = f"--approvals {approvals} needs as many admins, and there are {len(admins)}"
        raise Rejected(Reason.BAD_ARGUMENT, cause)
    majority = len(admins) // 2 + 1 if admins else 0
    return pb.Admins(admins=admins, approvals=approvals or majority)
