"""A member's options. Those of a kind's learner are in the kind's folder."""

from pathlib import Path

from priorchain.member.corpus.options import TextOptions
from priorchain.member.corpus.sources import Records
from priorchain.member.models.options import ModelOptions
from priorchain.member.options import USUAL_TOKENS, Options, Tokens, Who, option
from priorchain.member.privacy.options import PrivacyOptions


class HoldoutOptions(Options):
    holdout: Records = option(
        "Text to judge on; by default a part of --text is set aside for good.", typed_as=list[Path]
    )
    holdout_tokens: int = option("How much of the holdout to judge on.", USUAL_TOKENS, ge=2)


class JoiningOptions(Options):
    stake: Tokens | None = option(
        "The stake to have in all; by default what a seat needs.", metavar="AMOUNT", typed_as=str
    )
    name: str | None = option("The name to register; by default the key's.")


class AccountOptions(Options):
    account: Who | None = option(
        "The seat's owner, if --key is an operating key of theirs.", metavar="WHO", typed_as=str
    )


class RoundOptions(Options):
    rounds: int | None = option("Stop once this many more rounds have closed.", ge=1)
    metrics: str | None = option("Serve /metrics here, on loopback.", metavar="HOST:PORT")


class GatheringOptions(Options):
    wait_for: int | None = option(
        "Members to await before the first round; by default those allowed.", ge=1
    )


class ConvergenceOptions(Options):
    until_converged: bool = option("Stop, instead of resting, when there is nothing to add.", False)


class OwnPriorOptions(Options):
    dead_zone: float = option("Drop values no larger.", 0.0, ge=0)


class MemberOptions(
    TextOptions,
    ModelOptions,
    PrivacyOptions,
    HoldoutOptions,
    JoiningOptions,
    AccountOptions,
    RoundOptions,
    GatheringOptions,
    ConvergenceOptions,
    OwnPriorOptions,
):
    home: Path | None = None
