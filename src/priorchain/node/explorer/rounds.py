"""What the pages remember of closed rounds. Those never change, and open pages ask every second."""

from array import array
from functools import lru_cache
from typing import NamedTuple

from cachetools import LRUCache

from priorchain import v1 as pb
from priorchain.chain import gains, wire
from priorchain.node.views import records as views
from priorchain_ledger.records import ClosedRound
from priorchain_ledger.store import Snapshot, Store

# A long history is added up over several visits, so that none holds the worker for long.
_ROUNDS_PER_VISIT, _BYTES_PER_VISIT = 1_000, 8 * 2**20
_NEXT_ROUNDS = "WHERE schema = ? AND number >= ? ORDER BY number LIMIT ?"


class Loss(NamedTuple):
    round: int
    address: str
    offence: int
    burned: int


class Summary(NamedTuple):
    round: int
    gain: int | None  # micro-nats, if the round got as far as an appraisal
    outcome: str
    losses: tuple[Loss, ...]


class Total(NamedTuple):
    round: int  # that it is added up to
    gain: int
    drop: str


class Rounds:
    """For the explorer's one worker."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.summary = lru_cache(4_096)(self._read_summary)
        self._totals = LRUCache[str, "array[int]"](256)

    def total(self, ledger: Snapshot, schema: str) -> Total:
        totals, size = self._totals.setdefault(schema, array("q", [0])), 0
        for closed in ledger.each(
            ClosedRound, _NEXT_ROUNDS, schema, len(totals), _ROUNDS_PER_VISIT
        ):
            totals.append(gains.total_after(pb.Round.FromString(closed.data), totals))
            if (size := size + len(closed.data)) > _BYTES_PER_VISIT:
                break
        return Total(len(totals) - 1, totals[-1], gains.drop_in_words(totals[-1]))

    def _read_summary(self, schema: str, number: int) -> Summary:
        with self._store.snapshot() as ledger:
            record = views.closed_round(ledger, schema, number)
        gain = record.aggregate.gain if record.aggregate.HasField("gain") else None
        outcome = wire.label(pb.Outcome.DESCRIPTOR, record.outcome)
        return Summary(number, gain, outcome, losses_in(record))


def losses_in(round: pb.Round) -> tuple[Loss, ...]:
    offenders = (turn for turn in round.submissions if turn.burned)
    return tuple(Loss(round.number, t.address, t.offence, t.burned) for t in offenders)
