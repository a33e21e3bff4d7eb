"""Each member's record in a schema. It is summed from the rounds' records, which no node prunes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain_ledger import Amount
from priorchain_ledger.values import ZERO

_ACTS = {
    pb.ACT_NONE: "absent",
    pb.ACT_PASSED: "passed",
    pb.ACT_SEALED: "never opened",
    pb.ACT_MALFORMED: "malformed",
}


@dataclass
class Standing:
    address: str
    rounds: int = 0  # in which it had a seat
    qualities: list[int] = field(default_factory=list)  # of its priors that were scored
    ballots: int = 0  # rounds in which it scored the priors
    as_agent: Amount = ZERO
    as_validator: Amount = ZERO
    unpaid: Counter[str] = field(default_factory=Counter)  # turns, by cause
    burned: Counter[str] = field(default_factory=Counter)  # units, by cause
    forgotten_in: int | None = None

    @property
    def lost(self) -> Amount:
        return Amount(self.burned.total())

    @property
    def mean_quality(self) -> float | None:
        return round(fmean(self.qualities) / 1_000, 3) if self.qualities else None

    def document(self) -> dict[str, Any]:
        return {
            "address": self.address,
            "rounds": self.rounds,
            "priors": len(self.qualities),
            "mean_quality": self.mean_quality,
            "ballots": self.ballots,
            "earned": str(self.as_agent + self.as_validator),
            "earned_as": {"agent": str(self.as_agent), "validator": str(self.as_validator)},
            "unpaid": dict(self.unpaid),
            "burned": str(self.lost),
            "burned_for": {cause: str(Amount(units)) for cause, units in self.burned.items()},
            "forgotten_in": self.forgotten_in,
        }

    def causes(self) -> str:
        """Of what it lost, and of what it did not earn."""
        parts = [f"{Amount(units)} burned for {cause}" for cause, units in self.burned.items()]
        parts += [f"{cause} ({count})" for cause, count in self.unpaid.most_common()]
        if self.forgotten_in:
            parts.append(f"forgotten in round {self.forgotten_in}")
        return "; ".join(parts)


def standings_in(records: Iterable[pb.Round]) -> list[Standing]:
    """Those who earned most are first."""
    found: dict[str, Standing] = {}

    def of(address: str) -> Standing:
        return found.setdefault(address, Standing(address))

    for record in records:
        seats: list[pb.Submission | pb.Vote] = [*record.submissions, *record.validations]
        for address in {turn.address for turn in seats}:
            of(address).rounds += 1
        for prior in record.submissions:
            _add_prior(of(prior.address), record, prior)
        for vote in record.validations:
            of(vote.address).ballots += vote.act == pb.ACT_OPENED
            if cause := why_validator_unpaid(record, vote):
                of(vote.address).unpaid[f"validator: {cause}"] += 1
        for vote in record.appraisals:
            of(vote.address).as_validator += vote.reward
        for address in record.forgotten:
            of(address).forgotten_in = record.number
    return sorted(found.values(), key=lambda one: (-one.as_agent - one.as_validator, one.address))


def why_agent_unpaid(record: pb.Round, turn: pb.Submission) -> str:
    """Nothing if it was paid, or if the round is still open."""
    if turn.reward or not record.outcome:
        return ""
    if turn.act != pb.ACT_OPENED:
        return _ACTS[turn.act]
    if turn.HasField("quality") and not turn.weight:
        return "failed the gate"
    if record.outcome != pb.OUTCOME_ACCEPTED:
        return _round_was(record)
    if turn.HasField("is_work"):
        return "nothing in the pool" if turn.is_work else "not found to be its own work"
    return "too little signal" if _paid_any(record.submissions) else "nothing was paid"


def why_validator_unpaid(record: pb.Round, vote: pb.Vote) -> str:
    """`vote` is its ballot of scores."""
    appraisal = next((one for one in record.appraisals if one.address == vote.address), None)
    was_asked = any(turn.act == pb.ACT_OPENED for turn in record.submissions)
    if not (record.outcome and was_asked) or (appraisal and appraisal.reward):
        return ""
    for turn in filter(None, (vote, appraisal)):
        if turn.act != pb.ACT_OPENED:
            return _ACTS[turn.act]
    if record.outcome not in (pb.OUTCOME_ACCEPTED, pb.OUTCOME_REJECTED):
        return _round_was(record)
    if vote.HasField("is_checked") and not vote.is_checked:
        return "failed the checks"
    if vote.is_checked and not any(turn.is_work and turn.weight for turn in record.submissions):
        return "no prior was work"
    return "nothing in the pool"


def _add_prior(standing: Standing, record: pb.Round, turn: pb.Submission) -> None:
    standing.as_agent += turn.reward
    if turn.HasField("quality"):
        standing.qualities.append(turn.quality)
    if turn.burned:
        offence = wire.label(pb.Cause.DESCRIPTOR, turn.offence)
        standing.burned[offence.replace("_", " ")] += turn.burned
    if cause := why_agent_unpaid(record, turn):
        standing.unpaid[f"agent: {cause}"] += 1


def _round_was(record: pb.Round) -> str:
    return f"the round was {wire.label(pb.Outcome.DESCRIPTOR, record.outcome)}"


def _paid_any(turns: Iterable[pb.Submission]) -> bool:
    return any(turn.reward for turn in turns)
