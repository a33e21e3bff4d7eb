"""What a member tells its caller: of its seats, of each round, and of a whole run."""

from dataclasses import dataclass, field
from typing import Self

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.standings import Standing, standings_in
from priorchain.member.rounds.seating import Seating
from priorchain.member.rounds.work import Reading
from priorchain.priors import MICRO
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
    def since(
        cls,
        seating: Seating,
        *,
        closed_rounds: int,
        reading: Reading,
        membership: Membership | None,
    ) -> Self:
        """From the rounds' records, since a node may have pruned the payouts."""
        client, name = seating.client, seating.schema
        status = client.schema_status(name)
        records = (client.round(name, n + 1) for n in range(closed_rounds, status.closed_rounds))
        ours = (one for one in standings_in(records) if one.address == seating.account)
        standing = next(ours, Standing(seating.account))
        return cls(
            rounds=status.closed_rounds - closed_rounds,
            earned=standing.as_agent + standing.as_validator,
            earned_as={"agent": standing.as_agent, "validator": standing.as_validator},
            burned=standing.lost,
            bank_id=status.bank_id,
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
