"""Logging how each round ended, what an account earned in it, and whom an open one waits for."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.standings import standings_in, why_agent_unpaid
from priorchain.client import Client
from priorchain.client.names import AddressBook
from priorchain.client.quorum import absence_warnings
from priorchain.priors import MICRO
from priorchain.priors.stated_privacy import measures_gain
from priorchain.roles.loop import POLL_SECONDS, current_round
from priorchain_ledger import Amount
from priorchain_ledger.values import ZERO

log = logging.getLogger(__name__)

_MOST_AT_ONCE = 100  # closed rounds, after a long time without a node
_LOW_POOL = 5  # rounds
_PRESENT = (pb.ACT_OPENED, pb.ACT_PASSED, pb.ACT_MALFORMED)


@dataclass
class Takings:
    """An account's, in the rounds that a loop has seen close. So a summary needs no node."""

    bank_id: bytes
    rounds: int = 0
    as_agent: Amount = ZERO
    as_validator: Amount = ZERO
    burned: Amount = ZERO

    def add(self, round: pb.Round, account: str) -> None:
        self.rounds += 1
        for standing in standings_in([round]):
            if standing.address == account:
                self.as_agent += standing.as_agent
                self.as_validator += standing.as_validator
                self.burned += standing.lost


class Reporter:
    def __init__(self, client: Client, schema: str, account: str) -> None:
        self._client, self._schema, self._account = client, schema, account
        self.remarks: Callable[[pb.Round], list[str]] = lambda round: []  # to end its line with
        self._names = AddressBook(client).listed
        status = client.schema_status(schema)
        self._reported, self.takings = status.closed_rounds, Takings(status.bank_id)
        whole = client.schema(schema)
        self._rules, self._funded = whole.rules, _LOW_POOL + 1
        self._measures_gain = measures_gain(whole, client.stated_privacy(whole))
        self._event, self._event_seen_at = 0, 0.0
        self._awaited: list[str] = []
        self._stakes: list[tuple[str, int]] = []

    def report_closed(self, status: pb.SchemaStatus) -> list[pb.Round]:
        """Log the rounds that closed since the last call, and return them."""
        numbers = range(self._reported + 1, status.closed_rounds + 1)
        for number in numbers[:-_MOST_AT_ONCE]:
            self._count(self._client.round(self._schema, number))
        rounds = [self._client.round(self._schema, number) for number in numbers[-_MOST_AT_ONCE:]]
        for round in rounds:
            log.info("%s", self._describe(round, status))
            self._count(round)
        if rounds:
            self.takings.bank_id = status.bank_id
        self._warn_of_pool(status)
        if played := [round for round in rounds if round.submissions]:
            self._warn_of_stakes(played[-1])
        return rounds

    def _count(self, round: pb.Round) -> None:
        self.takings.add(round, self._account)
        self._reported = round.number

    def _warn_of_pool(self, status: pb.SchemaStatus) -> None:
        """Each time that it pays for a round less. An empty one shows in each round's line."""
        funded = self._rules.rounds_paid_by(status.pool)
        if funded is None or not status.pool:
            return
        if funded < self._funded and funded <= _LOW_POOL:
            log.warning(
                "warning: the pool of %s pays for %d more rounds: see `priorchain schema fund`",
                self._schema,
                funded,
            )
        self._funded = funded

    def _warn_of_stakes(self, round: pb.Round) -> None:
        """Once for each set of seats, and not while they are still being taken."""
        turns: list[pb.Submission | pb.Vote] = [*round.submissions, *round.validations]
        if (stakes := [(turn.address, turn.stake) for turn in turns]) != self._stakes:
            for warning in absence_warnings(self._client, self._schema):
                log.warning("warning: %s", warning)
            self._stakes = stakes

    def report_waiting(self, status: pb.SchemaStatus) -> None:
        """Only in a window that has lasted, since most close within a block or two."""
        if status.last_event != self._event:
            self._event, self._event_seen_at, self._awaited = (
                status.last_event,
                time.monotonic(),
                [],
            )
        if not status.open_round or time.monotonic() - self._event_seen_at < POLL_SECONDS:
            return
        round = current_round(self._client, self._schema, status.open_round)
        if round.awaited and list(round.awaited) != self._awaited:
            phase = wire.label(pb.Phase.DESCRIPTOR, round.phase)
            log.info(
                "round %d, %s: waiting for %s to %s, for at most %d s",
                round.number,
                phase,
                self._names(round.awaited),
                wire.label(pb.Window.DESCRIPTOR, round.window),
                round.closes_in_ms // 1000,
            )
            self._awaited = list(round.awaited)

    def _describe(self, round: pb.Round, status: pb.SchemaStatus) -> str:
        parts = [_outcome(round, with_gain=self._measures_gain), self._earnings(round)]
        for turn in round.submissions:
            if turn.address == self._account and turn.burned:
                cause = wire.label(pb.Cause.DESCRIPTOR, turn.offence).replace("_", " ")
                parts.append(f"{Amount(turn.burned)} of the bond was burned ({cause})")
            if (
                turn.address == self._account
                and turn.act == pb.ACT_OPENED
                and round.aggregate.accepted
                and status.pool
            ):
                parts.append(why_agent_unpaid(round, turn))
        if absent := _absent(round):
            parts.append(f"absent: {self._names(absent)}")
        if round.outcome == pb.OUTCOME_ACCEPTED and not status.pool:
            parts.append("the reward pool is empty")
        parts += self.remarks(round)
        return f"round {round.number}: {'; '.join(filter(None, parts))}"

    def _earnings(self, round: pb.Round) -> str:
        roles: dict[str, list[pb.Submission | pb.Vote]] = {
            "agent": [*round.submissions],
            "validator": [*round.validations, *round.appraisals],
        }
        earned = [
            f"{Amount(sum(ours))} as {role}"
            for role, turns in roles.items()
            if (ours := [turn.reward for turn in turns if turn.address == self._account])
        ]
        return f"earned {' and '.join(earned)}" if earned else ""


def _outcome(round: pb.Round, *, with_gain: bool) -> str:
    outcome = wire.label(pb.Outcome.DESCRIPTOR, round.outcome)
    if round.forgotten:
        return (
            f"the admins forgot {len(round.forgotten)} of the members, and voted the rounds again"
        )
    if round.outcome == pb.OUTCOME_ROLLED_BACK:
        return f"the admins rolled the bank back to round {round.restored_round}"
    if round.outcome == pb.OUTCOME_VOID:
        return "void, since too few validators voted"
    if with_gain and round.aggregate.HasField("gain"):
        return f"{outcome}, with a gain of {round.aggregate.gain / MICRO:.4f} nats a token"
    return outcome


def _absent(round: pb.Round) -> list[str]:
    turns: list[pb.Submission | pb.Vote] = [*round.submissions, *round.appraisals]
    if any(turn.act == pb.ACT_OPENED for turn in round.submissions):  # or none was asked to vote
        turns += round.validations
    return [turn.address for turn in turns if turn.act not in _PRESENT]
