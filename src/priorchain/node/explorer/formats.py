"""How templates write numbers, times and strangers' text."""

import html
import json
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from markupsafe import Markup

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.gains import drop_in_words
from priorchain.chain.readable import change_in_words, printable
from priorchain.node.explorer.visit import Visit
from priorchain.priors import MICRO
from priorchain_ledger.values import UNITS_PER_TOKEN

OFFENCES = {
    pb.CAUSE_HARMFUL_PRIOR: "harmful",
    pb.CAUSE_MALFORMED_PRIOR: "malformed",
    pb.CAUSE_UNOPENED_SEAL: "never opened",
}
_LAST_DATE_MS = 253_402_300_799_000  # in the year 9999


def tokens(units: int) -> str:
    whole, fraction = divmod(abs(units), UNITS_PER_TOKEN)
    return "−" * (units < 0) + f"{whole:,}.{fraction:06}".rstrip("0").removesuffix(".")


def nats(micro: int) -> str:
    """Exactly, so that a gain never looks like a threshold that it missed."""
    return f"{micro / MICRO:.6f}".rstrip("0").removesuffix(".").replace("-", "−")


def _who(address: str, visit: Visit) -> Markup:
    """Names and addresses are plain ASCII, by the ledger's rules, and are escaped all the same."""
    name, link = visit.name_of(address), f'<a href="/accounts/{html.escape(address)}"'
    if name:
        return Markup(f"{link}>{html.escape(name)}</a>")
    return Markup(f'{link} class="hash">{html.escape(address[:14])}…</a>')


def _text(value: object, most: int = 80) -> str:
    """Control characters as escapes, so that none can hide or reorder what is around it."""
    text = str(value)
    start = text[:most]
    if not start.isprintable():
        start = printable(start).replace("\n", "\\n")
    return start + "…" * (len(text) > most)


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
    words = re.sub(r"pc1\w{40}", lambda found: visit.name_of(found[0]) or found[0], words)
    return words[0].upper() + words[1:]


def _details(fields: str, visit: Visit) -> Markup:
    """The first few of a transaction's fields, which are JSON."""
    parts = []
    for name, value in islice(json.loads(fields).items(), 3):
        text = str(value)
        known = visit.name_of(text) if name == "recipient" else ""
        parts.append(f"{name.replace('_', ' ')} <bdi>{html.escape(known or _text(text, 20))}</bdi>")
    return Markup(", ".join(parts))


def _causes(sums: Mapping[str, int]) -> str:
    """Why a member lost bonds, and how often it went unpaid for each cause."""
    parts = []
    for key, amount in sorted(sums.items()):
        what, _, cause = key.partition("/")
        if what == "burned" and cause:
            parts.append(f"lost {tokens(amount)} for {cause}")
        elif what == "unpaid":
            parts.append(f"unpaid as {cause} ({amount})")
    return "; ".join(parts)


FILTERS: dict[str, Callable[..., Any]] = {
    "tokens": tokens,
    "signed": lambda units: "+" * (units > 0) + tokens(units) if units else "",
    "text": _text,
    "duration": _duration,
    "date": _date,
    "nats": nats,
    "drop": drop_in_words,
    "details": _details,
    "causes": _causes,
    "json": json.loads,
    "thousandths": lambda value: f"{value / 1_000:.3f}",
    "percent": lambda value: f"{value:.2f}%",
    "outcome": lambda value: wire.label(pb.Outcome.DESCRIPTOR, value).replace("_", " "),
    "proposal_status": lambda value: wire.label(pb.ProposalStatus.DESCRIPTOR, value),
    "offence": OFFENCES.get,
    "change": _change,
    "who": _who,
    "words": lambda name: name.replace("_", " "),
}
