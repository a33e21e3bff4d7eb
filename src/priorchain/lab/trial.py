"""One scenario, played through the state machine."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.lab.attacks import AttackerView
from priorchain.lab.ballots import Question
from priorchain.lab.populations import Population, RoundWork
from priorchain.lab.scenario_chain import ScenarioChain
from priorchain.lab.scenarios import Scenario
from priorchain.lab.seated_chain import WINDOW_MS
from priorchain.node.protocol import sybil
from priorchain.priors import Bank, Prior
from priorchain.priors.voting import median_gains
from priorchain.roles.validator import Examiner, ballot


@dataclass(frozen=True)
class Played:
    record: pb.Round
    before: Bank
    priors: dict[str, Prior]  # those opened, by author
    aggregate: Prior | None
    certificate: pb.Certificate | None


@dataclass
class Trial:
    population: Population
    scenario: Scenario
    percent: int
    bank: Bank
    rounds: list[Played] = field(default_factory=list)
    hostile: frozenset[str] = frozenset()
    # For each agent: rewards less fees and burns, as a share of its stake.
    returns: dict[str, float] = field(default_factory=dict)
    windows: float = 0.0  # how long the rounds took
    examiners: list[Examiner] = field(default_factory=list)


def run(population: Population, scenario: Scenario, percent: int, rounds: int) -> Trial:
    """Up to `rounds` rounds: fewer if every honest agent passes."""
    percent = scenario.percent or percent
    trial = Trial(population, scenario, percent, Bank.empty(*population.schema.shape))
    chance = np.random.default_rng([abs(population.seed), percent])
    with tempfile.TemporaryDirectory() as folder:
        driver = ScenarioChain(Path(folder, "ledger.db"), population, scenario, percent)
        with closing(driver.chain):
            trial.hostile = frozenset(
                k.address for k in (*driver.attackers, *driver.hostile_validators)
            )
            start = {key: driver.balance(key) for key in (*driver.agents, *driver.attackers)}
            work_at, trial.examiners = population.begin(), population.examiners()
            for _ in range(rounds):
                aggregate = trial.rounds[-1].aggregate if trial.rounds else None
                if not _play_round(trial, driver, work_at(trial.bank, aggregate), chance):
                    break
            trial.returns = {
                key.address: (int(driver.balance(key)) - int(balance)) / int(driver.stakes[key])
                for key, balance in start.items()
                if key.address in driver.seated
            }
            trial.windows = driver.chain.machine.head.time / WINDOW_MS
    trial.examiners = []  # each holds megabytes of priors
    return trial


def _play_round(
    trial: Trial, driver: ScenarioChain, work: RoundWork, chance: np.random.Generator
) -> bool:
    offers = _offers(trial, driver, work, chance)
    if not any(offers.get(key) for key in driver.agents):
        return False
    driver.play(pb.PHASE_SUBMIT, {key: p.data if p else None for key, p in offers.items()})
    opened = [turn for turn in driver.round().submissions if turn.act == pb.ACT_OPENED]
    sent: dict[str, Prior] = {key.address: prior for key, prior in offers.items() if prior}
    priors = {turn.address: sent[turn.address] for turn in opened}

    def vote(
        phase: pb.Phase.ValueType, honest: Sequence[Sequence[int]], authors: list[str]
    ) -> None:
        ballots = dict(zip(driver.validators, honest, strict=True))
        for key in driver.hostile_validators:
            if trial.scenario.ballot_attack and key.address in driver.seated:
                ballots[key] = trial.scenario.ballot_attack(
                    _question(trial, driver, authors, chance)
                )
        limit = driver.chain.genesis.parameters.max_gain
        examined = zip(
            driver.validators,
            trial.examiners if authors else (),
            work.examining_judges(),
            strict=False,
        )
        number = len(trial.rounds) + 1
        found = {
            key: one.examine(number, trial.bank, priors, judge) for key, one, judge in examined
        }
        driver.play(phase, {key: ballot(g, limit, found.get(key)) for key, g in ballots.items()})

    vote(
        pb.PHASE_VALIDATE,
        work.ballots([*priors.values()]),
        [*priors],
    )
    aggregate = None
    if driver.round().phase == pb.PHASE_APPRAISE:
        aggregate = driver.aggregate()
        vote(pb.PHASE_APPRAISE, work.appraisals(aggregate), [])
    for examiner in trial.examiners:
        examiner.remember(priors, aggregate)
    record = driver.round()
    certificate = driver.chain.read(
        sybil.certificate, driver.chain.genesis.parameters, record, None
    )
    trial.rounds.append(Played(record, trial.bank, priors, aggregate, certificate))
    trial.bank = driver.bank()
    return True


def _offers(
    trial: Trial, driver: ScenarioChain, work: RoundWork, chance: np.random.Generator
) -> dict[Key, Prior | None]:
    fitted = work.honest_priors(trial.scenario.submitting)
    offers = dict.fromkeys(driver.agents) | dict(zip(driver.agents, fitted, strict=False))
    if trial.scenario.attack and any(fitted):
        last = trial.rounds[-1] if trial.rounds else None
        earlier = [p for who, p in last.priors.items() if who not in trial.hostile] if last else []
        honest = [prior for prior in fitted if prior]
        known = AttackerView(work, honest, earlier, last.aggregate if last else None, chance)
        offers |= dict.fromkeys(driver.attackers, trial.scenario.attack(known))
    return {key: prior for key, prior in offers.items() if key.address in driver.seated}


def _question(
    trial: Trial, driver: ScenarioChain, authors: list[str], chance: np.random.Generator
) -> Question:
    last = trial.rounds[-1].record if trial.rounds else pb.Round()
    votes = [vote for vote in last.appraisals if vote.gains]
    appraisal = median_gains([vote.gains for vote in votes], [vote.stake for vote in votes])
    earlier = {turn.address: turn.gain for turn in last.submissions}
    return Question(authors, trial.hostile, driver.agents[0].address, earlier, appraisal, chance)
