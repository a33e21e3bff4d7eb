"""What agents and validators share: sealing in one window, and opening in the next.

Every step starts from the chain and the journal, so the process can be killed at any point.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Protocol, runtime_checkable

from priorchain import v1 as pb
from priorchain.chain import transactions, wire
from priorchain.chain.keys import Key
from priorchain.client import Client
from priorchain.roles.costs import Costs
from priorchain.roles.journal import Journal
from priorchain.roles.loop import Loop, current_round
from priorchain.roles.seats import require_seat
from priorchain_ledger import Address, Reason, Rejected
from priorchain_ledger.hashing import digest, sha256

# These cost nothing and pass: the round moved on, or a node is full or behind the last one asked.
_PASSING = (
    Reason.OUT_OF_PHASE,
    Reason.ALREADY_ACTED,
    Reason.NOT_SEATED,
    Reason.NO_VALIDATOR,
    Reason.MEMPOOL_FULL,
    Reason.NOT_FOUND,
)


@runtime_checkable
class Metered(Protocol):
    """A behaviour or a judge with this method spends a privacy budget each time it is asked."""

    def has_room(self) -> bool: ...


class Participant(Loop):
    role: pb.Role.ValueType

    def __init__(
        self, client: Client, key: Key, schema: str, journal: Journal, account: str | None = None
    ) -> None:
        """If `key` is an operating key, `account` is the address that holds the seat."""
        super().__init__(client, schema)
        self.key, self.journal = key, journal
        self.account = Address.parse(account or key.address)
        # It is told of each prior or ballot before that is sent.
        self.before_sealing: Callable[[pb.Open], None] = lambda opening: None

    def step(self, status: pb.SchemaStatus) -> bool:
        return self._act(status, self._between_rounds, self._take_turn)

    def _act(
        self,
        status: pb.SchemaStatus,
        between_rounds: Callable[[pb.SchemaStatus], bool],
        take_turn: Callable[[pb.Round], bool],
    ) -> bool:
        number = status.open_round
        round = current_round(self.client, self.schema, number) if number else None
        # An open round still counts a seat that has been given up.
        if round is None or not self._is_counted_in(round):
            require_seat(self.client, self.account, self.schema, self.role)
        try:
            if round is None:
                return between_rounds(status)
            if not self._is_due(round):
                return False
            return take_turn(round) if round.window == pb.WINDOW_SEAL else self._open(round)
        except Rejected as refusal:
            if refusal.reason not in _PASSING:
                raise
            self._say(f"waiting: {refusal}")
            return False

    @abstractmethod
    def _take_turn(self, round: pb.Round) -> bool:
        """Act in a sealing window in which it is our turn."""

    def _between_rounds(self, status: pb.SchemaStatus) -> bool:
        return False

    def _is_due(self, round: pb.Round) -> bool:
        """A seat that missed a window is not awaited again, but its ballot helps the quorum."""
        before = pb.ACT_NONE if round.window == pb.WINDOW_SEAL else pb.ACT_SEALED
        return self._has_part_in(round.phase) and any(
            turn.address == self.account and turn.act == before for turn in turns_of(round)
        )

    def _owes(self, status: pb.SchemaStatus) -> bool:
        """Whether it has sealed something that it has yet to open."""
        if not status.open_round:
            return False
        round = current_round(self.client, self.schema, status.open_round)
        return self._has_part_in(round.phase) and any(
            turn.address == self.account
            and turn.act == pb.ACT_SEALED
            and self.journal.opening(turn.seal) is not None
            for turn in turns_of(round)
        )

    @cached_property
    def _costs(self) -> Costs:
        return Costs.of(self.client, self.client.schema(self.schema))

    def _require_funds(self) -> None:
        self._costs.require_in_hand(self.client.account(self.account))

    def _is_counted_in(self, round: pb.Round) -> bool:
        turns = round.submissions if self.role == pb.ROLE_AGENT else round.validations
        return any(turn.address == self.account for turn in turns)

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
        if self._is_stopping:  # told while it was working: a seal would only hold the stop up
            return
        opening, seal = self._sealed(round, phase, content)
        self.before_sealing(opening)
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


def turns_of(round: pb.Round) -> Sequence[pb.Submission | pb.Vote]:
    """Those of the phase that an open round is in."""
    if round.phase == pb.PHASE_SUBMIT:
        return round.submissions
    return round.validations if round.phase == pb.PHASE_VALIDATE else round.appraisals


def _turn_name(round: int, phase: int) -> str:
    return f"round {round}, {wire.label(pb.Phase.DESCRIPTOR, phase)}"
