"""What a member tells its caller: of its seats, of each round, and of a whole run."""

from dataclasses import dataclass, field
from typing import Self

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.member.rounds.work import Reading
from priorchain.priors import MICRO
from priorchain.roles.reporter import Takings
from priorchain_ledger import Amount


@dataclass(frozen=True)
class Membership:
    schema: str
    name: str
    address: str
    stake: Amount
    roles: list[str]
    operators: list[str]


@dataclass(frozen=True)
class RoundReport:
    number: int
    outcome: str  # accepted, rejected, empty, void or rolled_back
    gain: float | None  # of its aggregate, in nats a token, if the validators appraised one
    earned: Amount  # by this account, in both roles
    burned: Amount
    record: pb.Round = field(repr=False)

    @classmethod
    def of(cls, round: pb.Round, account: str) -> Self:
        submissions = [turn for turn in round.submissions if turn.address == account]
        votes = [
            turn for turn in (*round.validations, *round.appraisals) if turn.address == account
        ]
        return cls(
            number=round.number,
            outcome=wire.label(pb.Outcome.DESCRIPTOR, round.outcome),
            gain=round.aggregate.gain / MICRO if round.aggregate.HasField("gain") else None,
            earned=Amount(sum(t.reward for t in submissions) + sum(t.reward for t in votes)),
            burned=Amount(sum(turn.burned for turn in submissions)),
            record=round,
        )


@dataclass(frozen=True)
class Summary:
    rounds: int  # that closed during the run
    earned: Amount
    earned_as: dict[str, Amount]
    burned: Amount
    bank_id: bytes
    reading: Reading
    membership: Membership | None  # for a run that takes its own seats

    @classmethod
    def of(cls, takings: Takings, reading: Reading, membership: Membership | None) -> Self:
        return cls(
            rounds=takings.rounds,
            earned=takings.as_agent + takings.as_validator,
            earned_as={"agent": takings.as_agent, "validator": takings.as_validator},
            burned=takings.burned,
            bank_id=takings.bank_id,
            reading=reading,
            membership=membership,
        )


class Interrupted(KeyboardInterrupt):
    """A signal ended the run, between two steps. A script then ends too, unless it catches this."""

    def __init__(self, summary: Summary) -> None:
        super().__init__(f"stopped after {summary.rounds} rounds")
        self.summary = summary


@dataclass(frozen=True)
class Submitted:
    """A prior of one's own, once its round has closed."""

    round: RoundReport
    turn: pb.Submission
    nonzeros: int
