"""What the pages show of a schema: its round, its gains, its bank and who holds its seats."""

from functools import lru_cache
from typing import Any

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.parameters import Parameters
from priorchain.node.explorer.charts import gain_chart, shares
from priorchain.node.explorer.formats import OFFENCES
from priorchain.node.explorer.rounds import Rounds, losses_in
from priorchain.node.explorer.visit import Visit
from priorchain.node.protocol import banks, charters, proposals, record, schemas
from priorchain.node.views import records as views
from priorchain.node.views.certificates import certificate_unless_pruned
from priorchain.node.views.paging import read_page
from priorchain.priors import Bank, Schema
from priorchain.priors.label_layout import LabelLayout
from priorchain.priors.layout import Layout
from priorchain.priors.schema import CLASSIFIER
from priorchain.priors.stated_privacy import StatedPrivacy, in_words, measures_gain
from priorchain_ledger import Rejected, records
from priorchain_ledger.money import Pool, held
from priorchain_ledger.store import Snapshot, Store

Values = dict[str, Any]
_CARDS, _CHARTED_ROUNDS, _TOP_MOVED, _PROPOSALS = 6, 40, 12, 8


class SchemaPages:
    def __init__(self, store: Store, parameters: Parameters) -> None:
        self._store, self._parameters = store, parameters
        self._rounds = Rounds(store)
        # A closed round's bank never changes, and an open page asks for it every second.
        self._moved = lru_cache(64)(self._read_moved)
        self._privacy = lru_cache(1_024)(self._read_privacy)
        self._measures_gain = lru_cache(1_024)(self._read_measures_gain)

    def cards(self, visit: Visit) -> Values:
        found, token = read_page(visit.ledger, visit.page(_CARDS), records.Progress)
        return {"schemas": [self._summary(visit, p, None) for p in found], "next_page": token}

    def page(self, visit: Visit) -> Values:
        ledger, name, number = visit.ledger, visit.given["name"], visit.number("round")
        progress = schemas.progress_of(ledger, name)
        has_round = progress.closed_rounds or ledger.get(records.OpenRound, name)
        shown = views.any_round(ledger, name, number) if has_round or number else None
        is_played = shown and shown.HasField("sybil_bound")
        closed = shown if is_played else views.last_played(ledger, name)
        certificate, why_not = None, ""
        if closed:
            certificate, why_not = certificate_unless_pruned(self._store, self._parameters, closed)
        page = visit.page(_PROPOSALS)
        proposed, token = read_page(ledger, page, records.Proposal, name, descending=True)
        return self._summary(visit, progress, number) | {
            "schema": schemas.schema_of(ledger, name),
            "privacy": in_words(self._privacy(name)),
            "origin": _origin(ledger, progress),
            "round": shown,
            "priors": _priors(visit, shown) if shown else [],
            **self._moved(name, progress.last_accepted),
            "agents": _seats(visit, name, pb.ROLE_AGENT),
            "validators": _seats(visit, name, pb.ROLE_VALIDATOR),
            "closed": closed,
            "certificate": certificate,
            "why_no_certificate": why_not,
            "charter": charters.describe(ledger, name),
            "proposals": [proposals.describe(ledger, p, ledger.head().time) for p in proposed],
            "next_page": token,
        }

    def _summary(self, visit: Visit, progress: records.Progress, around: int | None) -> Values:
        name, last = progress.schema, progress.closed_rounds
        if around is not None:
            last = min(last, max(around + _CHARTED_ROUNDS // 2, _CHARTED_ROUNDS))
        numbers = range(max(last - _CHARTED_ROUNDS, 0) + 1, last + 1)
        ledger, summaries = visit.ledger, [self._rounds.summary(name, n) for n in numbers]
        losses = [loss for summary in summaries for loss in summary.losses]
        if opened := ledger.get(records.OpenRound, name):
            live = record.describe_open(ledger, opened, ledger.head().running_time)
            losses += losses_in(live)
        return {
            "status": views.schema_status(ledger, progress),
            "live": live if opened else None,
            "total": self._rounds.total(ledger, name) if self._measures_gain(name) else None,
            "chart": gain_chart(summaries),
            "losses": losses[::-1],
        }

    def _read_privacy(self, name: str) -> StatedPrivacy | None:
        with self._store.snapshot() as ledger:
            return StatedPrivacy.read(_basis_start(ledger, schemas.schema_of(ledger, name)))

    def _read_measures_gain(self, name: str) -> bool:
        with self._store.snapshot() as ledger:
            schema = schemas.schema_of(ledger, name)
        return measures_gain(schema, self._privacy(name))

    def _read_moved(self, name: str, number: int) -> Values:
        """What the bank moves most: tokens or layers. For a classifier, how firm each label is."""
        with self._store.snapshot() as ledger:
            schema = schemas.schema_of(ledger, name)
            bank = Bank.decode(banks.encoded_as_of(ledger, name, number))
            layout = _layout(ledger, schema)
        if isinstance(layout, LabelLayout):
            firmness = zip(layout.labels, layout.firmness(bank).tolist(), strict=True)
            return {"layout": None, "labels": list(firmness), "moved": []}
        if layout:
            return {"layout": layout, "labels": [], "moved": layout.most_moved(bank, _TOP_MOVED)}
        columns = bank.most_moved(_TOP_MOVED) if schema.has_token_columns else []
        return {
            "layout": None,
            "labels": [],
            "moved": [(schema.candidate_text[c], size) for c, size in columns],
        }


def _origin(ledger: Snapshot, progress: records.Progress) -> pb.Origin | None:
    if ledger.get(records.BankStep, progress.schema, 0) is None:
        return None
    return pb.Schema.FromString(schemas.definition_of(ledger, progress)).origin


def _basis_start(ledger: Snapshot, schema: Schema) -> bytes:
    """The first part, which has the metadata."""
    parts = [part for one in schema.basis_parts[:1] for part in ledger.scan(records.BasisPart, one)]
    return parts[0].data if parts else b""


def _layout(ledger: Snapshot, schema: Schema) -> Layout | LabelLayout | None:
    """None also for a basis that is damaged: anyone may store any bytes as one."""
    if schema.has_token_columns:
        return None
    try:
        kind = LabelLayout if schema.basis_kind == CLASSIFIER else Layout
        return kind.read(schema, _basis_start(ledger, schema))
    except Rejected:
        return None


def fate(turn: pb.Submission, round: pb.Round) -> str:
    if turn.offence:
        return OFFENCES[turn.offence]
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
    return [
        {
            "turn": turn,
            "who": visit.who(turn.address),
            "fate": fate(turn, round),
            "is_not_work": turn.HasField("is_work") and not turn.is_work,
        }
        for turn in ranked
    ]


def _seats(visit: Visit, schema: str, role: int) -> Values:
    addresses = [seat.address for seat in visit.ledger.scan(records.Seat, schema, role)]
    return shares([(visit.who(a), held(visit.ledger, a, Pool.STAKED)) for a in addresses])
