"""Which privacy a run has. Leaving out an option never weakens it.

In order: what this run was given, what was last chosen for this schema, and the schema's own ε.
"""

from pathlib import Path
from typing import Any, Literal, TypeVar

from priorchain.chain.file_model import FileModel
from priorchain.member.options import flag
from priorchain.member.privacy.budgets import spendings
from priorchain.member.privacy.options import DELTA, SETTINGS, PrivacyOptions
from priorchain.priors.stated_privacy import StatedPrivacy
from priorchain_ledger import Reason, Rejected

# A schema's creator is a stranger, and cannot ask for more than this without the member's word.
MOST_UNASKED_EPSILON = 8

T = TypeVar("T", bound=PrivacyOptions)


class Choice(FileModel):
    version: Literal[1] = 1
    settings: dict[str, Any]


def choose(given: T, schema: str, stated: StatedPrivacy | None, why_not: str, file: Path) -> T:
    """The options with either an ε or `no_privacy`. `why_not` is set if the kind has no privacy."""
    asked = _settings(given)
    if given.no_privacy:
        if asked:
            raise Rejected(
                Reason.BAD_ARGUMENT, f"give --no-privacy or {flag(min(asked))}, not both"
            )
        return given
    kept = _kept(file)
    if "epsilon" in asked:
        kept.pop("no_privacy", None)
    chosen = given.model_copy(update=PrivacyOptions.of(kept | asked).model_dump(exclude_unset=True))
    if chosen.no_privacy:
        chosen.refuse_idle_settings()
        return chosen
    if chosen.epsilon is None:
        offered = None if why_not or stated is None else stated.epsilon
        if offered is None or offered > MOST_UNASKED_EPSILON:
            raise _must_choose(schema, stated, why_not)
        chosen = chosen.model_copy(update={"epsilon": offered})
    return chosen


def keep(chosen: PrivacyOptions, file: Path) -> None:
    settings = {"no_privacy": True} if chosen.no_privacy else _settings(chosen)
    Choice(settings=settings).save(file, overwrite=True)


def is_without_privacy(file: Path) -> bool:
    return bool(_kept(file).get("no_privacy"))


def _kept(file: Path) -> dict[str, Any]:
    return Choice.load(file).settings if file.exists() else {}


def _settings(options: PrivacyOptions) -> dict[str, Any]:
    values = {name: getattr(options, name) for name in SETTINGS}
    return {name: value for name, value in values.items() if value is not None}


def within_earlier_limits(chosen: T, given: PrivacyOptions, home: Path) -> T:
    """Adapters share a budget. Only an option of this very run raises its ε or its δ."""
    prefix = f"{chosen.budget or 'default'}/"
    shared = (one for one in spendings(home) if not one.is_disjoint)
    used = [one for one in shared if one.name.startswith(prefix) and one.releases]
    limits = {
        "epsilon": min([chosen.epsilon or 0, *(one.epsilon for one in used)]),
        "delta": min([chosen.delta or DELTA, *(one.delta for one in used)]),
    }
    return chosen.model_copy(update={k: v for k, v in limits.items() if k not in _settings(given)})


def _must_choose(schema: str, stated: StatedPrivacy | None, why_not: str) -> Rejected:
    exposed = "anyone who has one of your records can tell that you used it"
    if why_not:
        cause = f"{schema} can have no privacy, so {exposed}. To accept that, add --no-privacy"
    else:
        about = f"states {stated}" if stated else "states no privacy"
        cause = (
            f"{schema} {about}, so choose yours. With --epsilon {MOST_UNASKED_EPSILON} or less, "
            f"noise hides each record. With --no-privacy, {exposed}"
        )
    return Rejected(Reason.BAD_ARGUMENT, f"nothing was sent: {cause}. The choice is kept")
