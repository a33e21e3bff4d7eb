"""How templates write numbers, times and strangers' text."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.readable import change_in_words, printable
from priorchain.node.explorer.visit import Visit
from priorchain.priors import MICRO
from priorchain_ledger import Amount

OFFENCES = {
    pb.CAUSE_HARMFUL_PRIOR: "harmful",
    pb.CAUSE_MALFORMED_PRIOR: "malformed",
    pb.CAUSE_UNOPENED_SEAL: "never opened",
}
_LAST_DATE_MS = 253_402_300_799_000  # in the year 9999


def _tokens(units: int) -> str:
    whole, point, fraction = str(Amount(units)).partition(".")
    return f"{int(whole):,}{point}{fraction}"


def _text(value: object, most: int = 80) -> str:
    """Control characters as escapes, so that none can hide or reorder what is around it."""
    text = str(value)
    return printable(text[:most]).replace("\n", "\\n") + "…" * (len(text) > most)


def _duration(ms: int) -> str:
    for unit, size in [("days", 86_400_000), ("h", 3_600_000), ("min", 60_000)]:
        if ms >= 2 * size:
            return f"{ms / size:.0f} {unit}"
    return f"{max(ms, 0) / 1000:.0f} s"


def _date(ms: int) -> str:
    return f"{datetime.fromtimestamp(min(ms, _LAST_DATE_MS) / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _change(change: pb.Change, visit: Visit) -> str:
    """With names in place of the addresses that have one."""
    words = change_in_words(change)
    words = re.sub(r"pc1\w{40}", lambda found: visit.who(found[0]).name or found[0], words)
    return words[0].upper() + words[1:]


FILTERS: dict[str, Callable[..., Any]] = {
    "tokens": _tokens,
    "text": _text,
    "duration": _duration,
    "date": _date,
    "nats": lambda micro: f"{micro / MICRO:.4f}".replace("-", "−"),
    "plain_nats": lambda micro: f"{micro / MICRO:g}".replace("-", "−"),
    "thousandths": lambda value: f"{value / 1_000:.3f}",
    "percent": lambda value: f"{value:.3f}%",
    "outcome": lambda value: wire.label(pb.Outcome.DESCRIPTOR, value).replace("_", " "),
    "proposal_status": lambda value: wire.label(pb.ProposalStatus.DESCRIPTOR, value),
    "offence": OFFENCES.get,
    "change": _change,
    "who": lambda address, visit: visit.who(address),
    "words": lambda name: name.replace("_", " "),
}
