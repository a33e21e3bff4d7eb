"""What the pages show of a schema: what it is, its rounds, its members and its admins."""

from typing import Any

from priorchain import v1 as pb
from priorchain.node.explorer import rounds
from priorchain.node.explorer.charts import fewest_with_a_third, gain_chart
from priorchain.node.explorer.index import digests
from priorchain.node.explorer.index import rounds as indexed
from priorchain.node.explorer.visit import PAGE_SIZE, Visit
from priorchain.node.protocol import charters, proposals, schemas
from priorchain.node.protocol.terms import terms_at
from priorchain.node.views import records as views
from priorchain.node.views.paging import read_page
from priorchain_ledger import lookups, records
from priorchain_ledger.ledger import Ledger

Values = dict[str, Any]
_CARDS, _CHARTED_ROUNDS, _PROPOSALS = 6, 40, 8
_FIRST_ROWS = 10  # of a list that has a page of its own
_FOLLOW_SECONDS = 0.02  # so that a round that has just closed is shown at once


def cards(visit: Visit) -> Values:
    found, token = read_page(visit.ledger, visit.page(_CARDS), records.Progress)
    return {"schemas": [_summary(visit, progress) for progress in found], "next_page": token}


def page(visit: Visit) -> Values:
    ledger, name = visit.ledger, visit.given["name"]
    progress = schemas.progress_of(ledger, name)
    values, rules = _summary(visit, progress), terms_at(ledger, progress).rules
    if progress.closed_rounds or values["open"]:
        values |= rounds.told(visit, views.any_round(ledger, name, None), rules, _FIRST_ROWS)
    proposed, token = read_page(
        ledger, visit.page(_PROPOSALS), records.Proposal, name, descending=True
    )
    charter = charters.describe(ledger, name)
    visit.look_up(
        [*charter.agents.allowed[:_FIRST_ROWS], *charter.validators.allowed[:_FIRST_ROWS]]
    )
    return values | {
        "rules": rules,
        "digest": digests.latest(visit.index, name),
        "members": _members(visit, name, _FIRST_ROWS),
        "seated": {
            "Agents": _seated(visit, name, pb.ROLE_AGENT),
            "Validators": _seated(visit, name, pb.ROLE_VALIDATOR),
        },
        "charter": charter,
        "proposals": [proposals.describe(ledger, one, ledger.head().time) for one in proposed],
        "next_page": token,
    }


def round(visit: Visit) -> Values:
    progress = _followed(visit)
    record = views.any_round(visit.ledger, progress.schema, visit.number("number"))
    return rounds.told(visit, record, terms_at(visit.ledger, progress).rules) | {
        "status": views.schema_status(visit.ledger, progress),
        "about": digests.about(visit.ledger, visit.index, progress.schema),
        "losses": indexed.losses_in(record),
    }


def all_rounds(visit: Visit) -> Values:
    name = _followed(visit).schema
    found = indexed.summaries(visit.index, name, count=PAGE_SIZE, before=visit.number("before"))
    return {
        "name": name,
        "about": digests.about(visit.ledger, visit.index, name),
        "summaries": found,
        "older": {"before": found[-1].number} if found and found[-1].number > 1 else None,
    }


def all_members(visit: Visit) -> Values:
    name, skip = _followed(visit).schema, visit.number("skip") or 0
    found = _members(visit, name, PAGE_SIZE + 1, skip)
    later = {"skip": skip + PAGE_SIZE} if len(found) > PAGE_SIZE else None
    return {"name": name, "members": dict(list(found.items())[:PAGE_SIZE]), "later": later}


def _followed(visit: Visit) -> records.Progress:
    progress = schemas.progress_of(visit.ledger, visit.given["name"])
    indexed.follow(visit.ledger, visit.index, progress.schema, _FOLLOW_SECONDS)
    return progress


def _summary(visit: Visit, progress: records.Progress) -> Values:
    ledger, name = visit.ledger, progress.schema
    indexed.follow(ledger, visit.index, name, _FOLLOW_SECONDS)
    summaries = indexed.summaries(visit.index, name, count=_CHARTED_ROUNDS)
    opened = ledger.get(records.OpenRound, name)
    return {
        "status": views.schema_status(ledger, progress),
        "about": digests.about(ledger, visit.index, name),
        "open": opened,
        "closes_in_ms": opened and opened.due - ledger.head().running_time,
        "summaries": summaries,
        "chart": gain_chart(summaries[::-1]),
        "losses": indexed.losses(visit.index, name, _FIRST_ROWS),
    }


def _members(visit: Visit, name: str, count: int, skip: int = 0) -> Values:
    found = indexed.members(visit.index, name, count, skip)
    visit.look_up(found)
    return found


def _seated(visit: Visit, schema: str, role: int) -> Values:
    stakes = lookups.seat_stakes(Ledger(visit.ledger), schema, role)
    largest = sorted(stakes, key=stakes.__getitem__, reverse=True)[:_FIRST_ROWS]
    visit.look_up(largest)
    return {
        "largest": largest,
        "count": len(stakes),
        "total": sum(stakes.values()),
        "third": fewest_with_a_third(list(stakes.values())),
    }
