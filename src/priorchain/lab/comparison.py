"""Other rules, and ours without its gate or its appraisal, on the priors of a chain's round."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from priorchain import v1 as pb
from priorchain.aggregation import aggregate, dequantize
from priorchain.lab.logits import TextPopulation, TextRoundWork
from priorchain.lab.trial import Played, Trial
from priorchain.priors import aggregate_priors
from priorchain.simulation.baselines import appraised_strength

# From a round, the seats that count, and whether to weigh by quality.
Merge = Callable[[Played, list[pb.Submission], bool], Tensor]


@dataclass(frozen=True)
class Compared:
    scenario: str
    percent: int
    seed: int
    round: int
    rule: str
    gate: bool
    appraisal: bool
    drop: float  # in test perplexity, by this one round


def compare(population: TextPopulation, trial: Trial, number: int) -> Iterator[Compared]:
    played = trial.rounds[number - 1]
    holdouts, test = (
        TextRoundWork(population, played.before).holdouts,
        population.test.with_bank(played.before),
    )
    opened = [turn for turn in played.record.submissions if turn.prior_id]
    passed = [turn for turn in opened if turn.weight]
    rules: dict[str, Merge] = {"no sharing": partial(_alone, trial.hostile), **_RULES}
    for rule, merge in rules.items():
        step, gains = None, [0.0, 0.0]
        for gate, seats in [(False, opened), (True, passed)]:
            merged = merge(played, seats, gate) if seats else torch.zeros(population.schema.shape)
            if step is None or not merged.equal(step):
                step = merged
                gains = test.gains(
                    step, [1, appraised_strength(holdouts, step, population.schema.rules)]
                )
            for appraisal, gain in zip([False, True], gains, strict=True):
                where = (trial.scenario.name, trial.percent, population.seed, number)
                yield Compared(*where, rule, gate, appraisal, -math.expm1(min(-gain, 50)))


def _alone(hostile: frozenset[str], played: Played, seats: list[pb.Submission], _: bool) -> Tensor:
    first = min(who for who in played.priors if who not in hostile)
    return dequantize(played.priors[first]) * any(seat.address == first for seat in seats)


def _ours(played: Played, seats: list[pb.Submission], gate: bool) -> Tensor:
    merged = aggregate_priors(
        [played.priors[seat.address] for seat in seats],
        [seat.weight if gate else seat.stake for seat in seats],
        stakes=[seat.stake for seat in seats],
        seated=played.record.sybil_bound.seated_stake,
    )
    return dequantize(merged)


def _other(
    rule: str, by_stake: bool, played: Played, seats: list[pb.Submission], _: bool
) -> Tensor:
    updates = [{"": dequantize(played.priors[seat.address])} for seat in seats]
    if not by_stake and len(seats) < 5:
        rule = "median"  # too few for the rule to withstand anyone
    weights = [seat.stake for seat in seats] if by_stake else None
    most = (len(seats) - (3 if rule == "krum" else 1)) // 2  # that the rule can withstand
    return aggregate(updates, rule, f=min(len(seats) // 3, most), weights=weights)[""]


_RULES: dict[str, Merge] = {
    "mean": partial(_other, "mean", True),
    "trimmed mean": partial(_other, "trimmed_mean", False),
    "median": partial(_other, "median", True),
    "Krum": partial(_other, "krum", False),
    "weighted median": _ours,
}
