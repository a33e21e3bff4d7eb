"""Rounds without a ledger: the chain's arithmetic, for validators of equal stake.

A test shows that it ends on the same bank as the state machine.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from priorchain.priors import Bank, Prior, Rules, aggregate_priors
from priorchain.priors.voting import best_strength, median_gains, quality
from priorchain.roles import Behaviour, Judge
from priorchain.roles.agent import show


@dataclass(frozen=True)
class Round:
    before: Bank
    priors: list[Prior | None]  # one for each agent; None passed
    qualities: list[int]  # of the priors that were sent
    aggregate: Prior | None
    quarters: int  # the accepted strength, or 0
    bank: Bank


def play(
    bank: Bank,
    agents: Sequence[Behaviour],
    judges: Sequence[Judge],
    rules: Rules,
    rounds: int,
    *,
    patience: int = 1,
    stakes: Sequence[int] | None = None,
) -> Iterator[Round]:
    """Up to `rounds` rounds: fewer once `patience` in a row have changed nothing."""
    fruitless = 0
    for _ in range(rounds):
        yield (round := decide(bank, [agent(bank) for agent in agents], judges, rules, stakes))
        bank, fruitless = round.bank, 0 if round.quarters else fruitless + 1
        if fruitless >= patience:
            return
        for agent in agents:
            show(round.aggregate, agent)


def final_bank(rounds: Iterable[Round]) -> Bank:
    return deque(rounds, maxlen=1)[0].bank


def decide(
    bank: Bank,
    priors: list[Prior | None],
    judges: Sequence[Judge],
    rules: Rules,
    stakes: Sequence[int] | None = None,
) -> Round:
    stakes = stakes or [1] * len(priors)
    sent = [prior for prior in priors if prior]
    backing = [stake for prior, stake in zip(priors, stakes, strict=True) if prior]
    qualities = [*map(quality, medians([judge.score(bank, sent) for judge in judges if sent]))]
    weights = [s * q * (q >= rules.min_quality) for s, q in zip(backing, qualities, strict=False)]
    if not any(weights):
        return Round(bank, priors, qualities, None, 0, bank)
    merged = aggregate_priors(sent, weights, stakes=backing, seated=sum(stakes))
    quarters = accepted_quarters(bank, merged, judges, rules)
    after = bank.plus(merged, quarters) if quarters else bank
    return Round(bank, priors, qualities, merged, quarters, after)


def accepted_quarters(bank: Bank, aggregate: Prior, judges: Sequence[Judge], rules: Rules) -> int:
    if aggregate.is_empty:
        return 0
    return chosen_quarters([judge.appraise(bank, aggregate) for judge in judges], rules)


def chosen_quarters(appraisals: Sequence[Sequence[int] | None], rules: Rules) -> int:
    """The strength that the validators choose, or 0 if they reject the step."""
    quarters, gain = best_strength(medians(appraisals) or [0])
    return quarters if gain >= rules.min_gain else 0


def medians(ballots: Sequence[Sequence[int] | None]) -> list[int]:
    cast = [ballot for ballot in ballots if ballot is not None]
    return median_gains(cast, [1] * len(cast))
