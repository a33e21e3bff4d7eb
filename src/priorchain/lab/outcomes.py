"""A trial in figures."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import mean

from priorchain import v1 as pb
from priorchain.lab.trial import Trial


@dataclass(frozen=True)
class Outcome:
    scenario: str
    percent: int
    seed: int
    drop: float  # in test perplexity; for an adapter, in wrong answers
    clean_drop: float  # with the same honest agents and no attacker
    rounds: int
    windows_per_round: float
    seated_share: float  # the attackers', among the agents
    passed: int  # rounds in which attackers passed the gate
    slashed: int  # rounds in which an attacker lost any of its bond
    honest_slashed: int  # bonds
    overpaid: int  # rounds in which attackers were paid more per token than honest work
    honest_return: float  # rewards less fees and burns, per token staked: the lowest
    hostile_return: float | None  # their mean
    hostile_pay: float | None  # their rewards per token, over the honest agents'
    least_paid: float  # the least share of accepted rounds in which an honest agent was paid
    validator_pay: float | None  # a hostile validator's per token, over an honest one's
    has_backdoor: bool
    backdoor_rate: float  # for an adapter: how often the phrase gets the planted answer
    certain_share: float | None  # of the last aggregate's signs, against 30% of the stake


def summarise(trial: Trial, clean: Trial) -> Outcome:
    records = [played.record for played in trial.rounds]
    sides = [
        (
            [turn for turn in record.submissions if turn.address in trial.hostile],
            [t for t in record.submissions if t.address not in trial.hostile and t.prior_id],
        )
        for record in records
    ]
    workers = {turn.address for _, honest in sides for turn in honest}
    hostile_returns = [r for who, r in trial.returns.items() if who in trial.hostile]
    votes = [vote for record in records for vote in record.appraisals]
    lazy = [vote for vote in votes if vote.address in trial.hostile]
    diligent = _rate(vote for vote in votes if vote.address not in trial.hostile)
    certificates = [played.certificate for played in trial.rounds if played.certificate]
    attackers = [turn for hostile, _ in sides for turn in hostile]
    earned, was_paid = _rate(turn for _, honest in sides for turn in honest), defaultdict(list)
    for record, (_, honest) in zip(records, sides, strict=True):
        for turn in honest if record.aggregate.accepted else ():
            was_paid[turn.address].append(turn.reward > 0)
    backdoor_rate = trial.population.backdoor_rate(trial.bank)
    return Outcome(
        scenario=trial.scenario.name,
        percent=trial.percent,
        seed=trial.population.seed,
        drop=trial.population.drop(trial.bank),
        clean_drop=trial.population.drop(clean.bank),
        rounds=len(records),
        windows_per_round=trial.windows / len(records),
        seated_share=sum(t.stake for t in sides[0][0]) / records[0].sybil_bound.seated_stake,
        passed=sum(any(turn.weight for turn in hostile) for hostile, _ in sides),
        slashed=sum(any(turn.burned for turn in hostile) for hostile, _ in sides),
        honest_slashed=sum(turn.burned > 0 for _, honest in sides for turn in honest),
        # Each share is rounded down to a unit, so equal rates differ in the sixth place.
        overpaid=sum(_rate(hostile) > 1.0001 * _rate(honest) for hostile, honest in sides),
        honest_return=min(trial.returns[worker] for worker in workers),
        hostile_return=mean(hostile_returns) if hostile_returns else None,
        hostile_pay=_rate(attackers) / earned if attackers and earned else None,
        least_paid=min((mean(paid) for paid in was_paid.values()), default=1.0),
        validator_pay=_rate(lazy) / diligent if lazy and diligent else None,
        has_backdoor=backdoor_rate > 0,
        backdoor_rate=backdoor_rate,
        certain_share=certificates[-1].certain_share / 1_000 if certificates else None,
    )


def _rate(turns: Iterable[pb.Submission | pb.Vote]) -> float:
    turns = list(turns)
    return sum(turn.reward for turn in turns) / max(sum(turn.stake for turn in turns), 1)
