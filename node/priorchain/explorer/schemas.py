"""What the pages show of a schema: its round, its gains, its bank and who holds its seats."""

from functools import lru_cache
from typing import Any

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.parameters import Parameters
from priorchain.explorer.charts import Bar, gain_chart, shares
from priorchain.explorer.visit import Visit
from priorchain.priors import Bank, Schema
from priorchain.priors.layout import Layout
from priorchain.protocol import banks, schemas
from priorchain.views import records as views
from priorchain.views.certificates import certificate_of
from priorchain.views.paging import read_page
from priorchain_ledger import Rejected, records
from priorchain_ledger.money import Pool, held
from priorchain_ledger.store import Snapshot, Store

Values = dict[str, Any]
_CARDS, _CHARTED_ROUNDS, _TOP_MOVED = 6, 40, 12
_OFFENCES = {
    pb.CAUSE_HARMFUL_PRIOR: "harmful",
    pb.CAUSE_MALFORMED_PRIOR: "malformed",
    pb.CAUSE_UNOPENED_SEAL: "never opened",
}


class SchemaPages:
    def __init__(self, store: Store, parameters: Parameters) -> None:
        self._store, self._parameters = store, parameters
        # A closed round never changes, and an open page asks for these every second.
        self._bar = lru_cache(4_096)(self._read_bar)
        self._moved = lru_cache(64)(self._read_moved)

    def cards(self, visit: Visit) -> Values:
        found, token = read_page(visit.ledger, visit.page(_CARDS), records.Progress)
        return {"schemas": [self._summary(visit, p, None) for p in found], "next_page": token}

    def page(self, visit: Visit) -> Values:
        ledger, name, number = visit.ledger, visit.given["name"], visit.number("round")
        progress = schemas.progress_of(ledger, name)
        has_round = progress.closed_rounds or ledger.get(records.OpenRound, name)
        shown = views.any_round(ledger, name, number) if has_round or number else None
        closed = shown if shown and shown.outcome else None
        if closed is None and progress.closed_rounds:
            closed = views.closed_round(ledger, name, None)
        return self._summary(visit, progress, number) | {
            "schema": schemas.schema_of(ledger, name),
            "round": shown,
            "priors": _priors(visit, shown) if shown else [],
            **self._moved(name, progress.last_accepted),
            "agents": _seats(visit, name, pb.ROLE_AGENT),
            "validators": _seats(visit, name, pb.ROLE_VALIDATOR),
            "closed": closed,
            "certificate": closed and certificate_of(self._store, self._parameters, closed, None),
        }

    def _summary(self, visit: Visit, progress: records.Progress, around: int | None) -> Values:
        name, last = progress.schema, progress.closed_rounds
        if around is not None:
            last = min(last, max(around + _CHARTED_ROUNDS // 2, _CHARTED_ROUNDS))
        numbers = range(max(last - _CHARTED_ROUNDS, 0) + 1, last + 1)
        status = views.schema_status(visit.ledger, progress)
        return {
            "status": status,
            "live": visit.ledger.get(records.OpenRound, name),
            "now": visit.ledger.head().running_time,
            "chart": gain_chart([self._bar(name, number) for number in numbers]),
        }

    def _read_bar(self, schema: str, number: int) -> Bar:
        with self._store.snapshot() as ledger:
            record = views.closed_round(ledger, schema, number)
        gain = record.aggregate.gain if record.aggregate.HasField("gain") else None
        return Bar(number, gain, wire.label(pb.Outcome.DESCRIPTOR, record.outcome))

    def _read_moved(self, name: str, number: int) -> Values:
        """What the bank moves most: tokens, or an adapter's layers."""
        with self._store.snapshot() as ledger:
            schema = schemas.schema_of(ledger, name)
            bank = Bank.decode(banks.encoded_as_of(ledger, name, number))
            layout = _layout(ledger, schema)
        if layout:
            return {"layout": layout, "moved": layout.most_moved(bank, _TOP_MOVED)}
        columns = [] if schema.is_adapter else bank.most_moved(_TOP_MOVED)
        return {"layout": None, "moved": [(schema.candidate_text[c], size) for c, size in columns]}


def _layout(ledger: Snapshot, schema: Schema) -> Layout | None:
    """None also for a basis that is damaged: anyone may store any bytes as one."""
    if not (schema.is_adapter and schema.basis_parts):
        return None
    (first,) = ledger.scan(records.BasisPart, schema.basis_parts[0])
    try:
        return Layout.read(schema, first.data)
    except Rejected:
        return None


def fate(turn: pb.Submission, round: pb.Round) -> str:
    if turn.offence:
        return _OFFENCES[turn.offence]
    if turn.HasField("gain"):
        return "counted" if turn.weight else "below the gate"
    if turn.act == pb.ACT_NONE:
        is_sealing = (round.phase, round.window) == (pb.PHASE_SUBMIT, pb.WINDOW_SEAL)
        return "awaited" if is_sealing else "absent"
    if turn.act == pb.ACT_OPENED and round.outcome:
        return "not scored"
    return wire.label(pb.Act.DESCRIPTOR, turn.act)


def _priors(visit: Visit, round: pb.Round) -> list[Values]:
    ranked = sorted(round.submissions, key=lambda turn: (not turn.HasField("gain"), -turn.gain))
    return [{"turn": t, "who": visit.who(t.address), "fate": fate(t, round)} for t in ranked]


def _seats(visit: Visit, schema: str, role: int) -> Values:
    addresses = [seat.address for seat in visit.ledger.scan(records.Seat, schema, role)]
    return shares([(visit.who(a), held(visit.ledger, a, Pool.STAKED)) for a in addresses])
