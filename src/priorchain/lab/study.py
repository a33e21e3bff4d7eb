"""The whole experiment: which trials run, and the findings that they add up to."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from priorchain.lab import trial
from priorchain.lab.ballot_pay import BallotRule, try_rules
from priorchain.lab.claims import Claim
from priorchain.lab.comparison import Compared
from priorchain.lab.options import LabOptions
from priorchain.lab.outcomes import Outcome, summarise
from priorchain.lab.populations import Population
from priorchain.lab.privacy import PrivacyFindings
from priorchain.lab.scenarios import FOR_ANY_KIND, SCENARIOS, Scenario
from priorchain.member.corpus import Tally
from priorchain.member.progress import Progress
from priorchain_ledger import Reason, Rejected

MAIN_PERCENT = 30
PERCENTS = (10, 20, 30, 33, 45)


@dataclass(frozen=True)
class Plan:
    tokens: int  # for each participant
    rounds: int
    seeds: tuple[int, ...]
    scenarios: tuple[str, ...] = FOR_ANY_KIND  # at 30%, on every seed
    swept: tuple[str, ...] = ()  # at every share and with every rule, on the first seed
    percents: tuple[int, ...] = PERCENTS

    def trials(self, seed: int) -> list[tuple[Scenario, int]]:
        swept = [(name, p) for name in self.swept for p in self.percents if seed == self.seeds[0]]
        wanted = dict.fromkeys([*((name, MAIN_PERCENT) for name in self.scenarios), *swept])
        return [(SCENARIOS[name], percent) for name, percent in wanted]


@dataclass
class Findings:
    outcomes: list[Outcome] = field(default_factory=list)
    compared: list[Compared] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    ballot_rules: list[BallotRule] = field(default_factory=list)
    membership_auc: dict[str, float] = field(default_factory=dict)


class Experiment(ABC):
    """One kind of schema in the lab."""

    quick: Plan
    full: Plan
    own_options: tuple[str, ...]
    # If `epsilon` is among those: from the model, ε, the canaries' number and a seed.
    audit: Callable[[Any, float, int, int, Progress], PrivacyFindings]

    @abstractmethod
    def populations(
        self, options: LabOptions, plan: Plan, progress: Progress
    ) -> tuple[Iterator[Population], Tally]:
        """One for each seed, and what was read of the user's corpus."""

    def compare_rules(self, population: Population, played: trial.Trial) -> list[Compared]:
        """How other rules of aggregation would have done with the same priors."""
        return []

    def check_claims(  # noqa: B027
        self, population: Population, plan: Plan, found: Findings, workers: Executor
    ) -> None:
        """Add any studies of its own, once the first seed's trials are done."""


def investigate(
    experiment: Experiment,
    population: Population,
    plan: Plan,
    found: Findings,
    on_trial: Callable[[int], None],
) -> None:
    """Add one seed's results. The first seed's include the experiment's own studies."""
    is_first, trials = population.seed == plan.seeds[0], plan.trials(population.seed)

    def clean(submitting: int) -> trial.Trial:
        return trial.run(population, Scenario("no-attack", submitting=submitting), 0, plan.rounds)

    def measure(played: trial.Trial) -> tuple[Outcome, list[Compared]]:
        is_swept = played.scenario.name in plan.swept or played is baselines[len(population.honest)]
        compared: list[Compared] = []
        if is_first and plan.swept and is_swept:
            compared = experiment.compare_rules(population, played)
        return summarise(played, baselines[played.scenario.submitting]), compared

    def attack(wanted: tuple[Scenario, int]) -> tuple[Outcome, list[Compared]]:
        result = measure(trial.run(population, *wanted, plan.rounds))
        on_trial(1)
        return result

    with _workers() as workers:
        counts = {len(population.honest), *(scenario.submitting for scenario, _ in trials)}
        baselines = dict(zip(counts, workers.map(clean, counts), strict=True))
        if not all(baseline.rounds for baseline in baselines.values()):
            cause = "no honest agent has a token in two documents: the corpus needs at least 48"
            raise Rejected(Reason.BAD_FILE, cause)
        results = [measure(baselines[len(population.honest)]), *workers.map(attack, trials)]
        found.outcomes += [outcome for outcome, _ in results]
        found.compared += [row for _, rows in results for row in rows]
        records = (played.record for played in baselines[len(population.honest)].rounds)
        ballots = [np.array([vote.gains for vote in r.validations], float) for r in records]
        if is_first and len(ballots) > 1:
            found.ballot_rules = try_rules(ballots, np.random.default_rng(0))
        if is_first:
            experiment.check_claims(population, plan, found, workers)


@contextmanager
def _workers() -> Iterator[ThreadPoolExecutor]:
    """A trial for each core: the matrices are too small to share one trial well."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    workers = ThreadPoolExecutor(min(threads, 8))
    try:
        yield workers
    finally:
        workers.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
