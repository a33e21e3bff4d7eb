"""The loop that agents and validators share: read the round, do what is owed, wait for an event.

Every step starts from the chain and the journal, so the process can be killed at any point.
"""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from priorchain import v1 as pb
from priorchain.chain import transactions, wire
from priorchain.chain.keys import Key
from priorchain.client import Client, Unavailable
from priorchain.roles.journal import Journal
from priorchain_ledger import Address, Reason, Rejected
from priorchain_ledger.hashing import digest, sha256

log = logging.getLogger(__name__)

# These cost nothing and pass: the round moved on, or a node is full or behind the last one asked.
_PASSING = (
    Reason.OUT_OF_PHASE,
    Reason.ALREADY_ACTED,
    Reason.NOT_SEATED,
    Reason.NO_VALIDATOR,
    Reason.MEMPOOL_FULL,
    Reason.NOT_FOUND,
)
_POLL_SECONDS = 2.0  # seats change without a round event


class Participant(ABC):
    role: pb.Role.ValueType

    def __init__(
        self, client: Client, key: Key, schema: str, journal: Journal, account: str | None = None
    ) -> None:
        """If `key` is an operating key, `account` is the address that holds the seat."""
        self.client, self.key, self.schema, self.journal = client, key, schema, journal
        self.account = Address.parse(account or key.address)
        self._last_said, self._is_stopping = "", False

    def run(self, until: Callable[[pb.SchemaStatus], bool] = lambda status: False) -> None:
        """Take part until the condition holds. It waits for a node that is away."""
        while not self._is_stopping:
            try:
                status = self.client.schema_status(self.schema)
                if until(status):
                    return
                if not self.step(status):
                    self._await_event(after=status.last_event)
            except Unavailable as error:
                self._say(f"{error}; trying again")
                time.sleep(_POLL_SECONDS)

    def stop(self) -> None:
        """Make `run` return after its current step. Safe from a signal handler."""
        self._is_stopping = True

    def step(self, status: pb.SchemaStatus) -> bool:
        """Send what is owed now, if anything. Returns whether it sent something."""
        if not status.open_round:
            require_seat(self.client, self.account, self.schema, self.role)
        try:
            if not status.open_round:
                return self._between_rounds(status)
            round = self.client.round(self.schema, status.open_round)
            if self.account not in round.awaited or not self._has_part_in(round.phase):
                return False
            return self._take_turn(round) if round.window == pb.WINDOW_SEAL else self._open(round)
        except Rejected as refusal:
            if refusal.reason not in _PASSING:
                raise
            self._say(f"waiting: {refusal}")
            return False

    @abstractmethod
    def _take_turn(self, round: pb.Round) -> bool:
        """Act in a sealing window that awaits us."""

    def _between_rounds(self, status: pb.SchemaStatus) -> bool:
        return False

    def _has_part_in(self, phase: int) -> bool:
        # One key may be both agent and validator, each with a loop of its own.
        return (phase == pb.PHASE_SUBMIT) == (self.role == pb.ROLE_AGENT)

    def _sealed(
        self, round: int, phase: pb.Phase.ValueType, content: bytes
    ) -> tuple[pb.Open, bytes]:
        # Secret, since it comes from a signature; and the same on a retry, so journalled once.
        turn = digest("salt/1", self.client.chain_id, self.schema, round, phase, content)
        salt = sha256(self.key.sign(turn))[: transactions.SALT_BYTES]
        opening = pb.Open(schema=self.schema, round=round, phase=phase, salt=salt, content=content)
        return opening, transactions.seal_digest(self.client.chain_id, self.account, opening)

    def _seal(self, round: int, phase: pb.Phase.ValueType, content: bytes) -> None:
        opening, seal = self._sealed(round, phase, content)
        # On disk first: a seal that cannot be opened costs a tenth of the bond.
        self.journal.keep_opening(seal, opening)
        self.client.seal(self.key, opening, account=self.account)
        self._say(f"{_turn_name(round, phase)}: sealed")

    def _open(self, round: pb.Round) -> bool:
        (seal,) = (turn.seal for turn in turns_of(round) if turn.address == self.account)
        opening, name = self.journal.opening(seal), _turn_name(round.number, round.phase)
        if opening is None:
            self._say(f"{name}: cannot open a seal that was made from another home")
            return False
        self.client.open(self.key, opening, account=self.account)
        self.journal.forget_openings()
        self._say(f"{name}: opened")
        return True

    def _await_event(self, after: int) -> None:
        next(self.client.watch_rounds(self.schema, after=after, duration=_POLL_SECONDS), None)

    def _say(self, message: str) -> None:
        if message != self._last_said:
            log.info("%s", message)
        self._last_said = message


def turns_of(round: pb.Round) -> Sequence[pb.Submission | pb.Vote]:
    """Those of the phase that an open round is in."""
    if round.phase == pb.PHASE_SUBMIT:
        return round.submissions
    return round.validations if round.phase == pb.PHASE_VALIDATE else round.appraisals


def require_seat(client: Client, address: str, schema: str, role: pb.Role.ValueType) -> None:
    if not any(seat.role == role for seat in client.seats(schema=schema, address=address)):
        title = wire.label(pb.Role.DESCRIPTOR, role)
        advice = f"take one with `priorchain schema join {schema} --key KEY --as {title}`"
        raise Rejected(Reason.NOT_SEATED, f"{address} has no {title} seat in {schema}: {advice}")


def _turn_name(round: int, phase: int) -> str:
    return f"round {round}, {wire.label(pb.Phase.DESCRIPTOR, phase)}"
