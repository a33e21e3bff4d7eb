"""One scenario, played through the state machine."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.lab.arena import WINDOW_MS, Arena
from priorchain.lab.attacks import Knowledge
from priorchain.lab.ballots import Question
from priorchain.lab.scenarios import Scenario
from priorchain.lab.situation import Population, Situation
from priorchain.priors import Bank, Prior
from priorchain.priors.voting import median_gains
from priorchain.protocol import sybil
from priorchain.roles.validator import ballot


@dataclass(frozen=True)
class Played:
    record: pb.Round
    before: Bank
    priors: dict[str, Prior]  # those opened, by author
    aggregate: Prior | None
    certificate: pb.Certificate | None


@dataclass
class Trial:
    world: Population
    scenario: Scenario
    percent: int
    bank: Bank
    rounds: list[Played] = field(default_factory=list)
    hostile: frozenset[str] = frozenset()
    # For each agent: rewards less fees and burns, as a share of its stake.
    returns: dict[str, float] = field(default_factory=dict)
    windows: float = 0.0  # how long the rounds took


def run(world: Population, scenario: Scenario, percent: int, rounds: int) -> Trial:
    """Up to `rounds` rounds: fewer if every honest agent passes."""
    percent = scenario.percent or percent
    trial = Trial(world, scenario, percent, Bank.empty(*world.schema.shape))
    chance = np.random.default_rng([abs(world.seed), percent])
    with tempfile.TemporaryDirectory() as folder:
        arena = Arena(Path(folder, "ledger.db"), world, scenario, percent)
        with closing(arena.chain):
            trial.hostile = frozenset(
                k.address for k in (*arena.attackers, *arena.hostile_validators)
            )
            start = {key: arena.balance(key) for key in (*arena.agents, *arena.attackers)}
            situation_at = world.begin()
            for _ in range(rounds):
                if not _play_round(trial, arena, situation_at(trial.bank), chance):
                    break
            trial.returns = {
                key.address: (int(arena.balance(key)) - int(balance)) / int(arena.stakes[key])
                for key, balance in start.items()
                if key.address in arena.seated
            }
            trial.windows = arena.chain.machine.head.time / WINDOW_MS
    return trial


def _play_round(
    trial: Trial, arena: Arena, situation: Situation, chance: np.random.Generator
) -> bool:
    offers = _offers(trial, arena, situation, chance)
    if not any(offers.get(key) for key in arena.agents):
        return False
    arena.play(pb.PHASE_SUBMIT, {key: p.data if p else None for key, p in offers.items()})
    opened = [turn for turn in arena.round().submissions if turn.act == pb.ACT_OPENED]
    sent: dict[str, Prior] = {key.address: prior for key, prior in offers.items() if prior}
    priors = {turn.address: sent[turn.address] for turn in opened}

    def vote(
        phase: pb.Phase.ValueType, honest: Sequence[Sequence[int]], authors: list[str]
    ) -> None:
        ballots = dict(zip(arena.validators, honest, strict=True))
        for key in arena.hostile_validators:
            if trial.scenario.voter and key.address in arena.seated:
                ballots[key] = trial.scenario.voter(_question(trial, arena, authors, chance))
        limit = arena.chain.genesis.parameters.max_gain
        arena.play(phase, {key: ballot(gains, limit) for key, gains in ballots.items()})

    vote(
        pb.PHASE_VALIDATE,
        list(zip(*map(situation.scores, priors.values()), strict=True)),
        [*priors],
    )
    aggregate = None
    if arena.round().phase == pb.PHASE_APPRAISE:
        aggregate = arena.aggregate()
        vote(pb.PHASE_APPRAISE, situation.appraisals(aggregate), [])
    record = arena.round()
    certificate = arena.chain.read(sybil.certificate, arena.chain.genesis.parameters, record, None)
    trial.rounds.append(Played(record, trial.bank, priors, aggregate, certificate))
    trial.bank = arena.bank()
    return True


def _offers(
    trial: Trial, arena: Arena, situation: Situation, chance: np.random.Generator
) -> dict[Key, Prior | None]:
    fitted = situation.honest_priors(trial.scenario.submitting)
    offers = dict.fromkeys(arena.agents) | dict(zip(arena.agents, fitted, strict=False))
    if trial.scenario.attack and any(fitted):
        last = trial.rounds[-1] if trial.rounds else None
        earlier = [p for who, p in last.priors.items() if who not in trial.hostile] if last else []
        honest = [prior for prior in fitted if prior]
        known = Knowledge(situation, honest, earlier, last.aggregate if last else None, chance)
        offers |= dict.fromkeys(arena.attackers, trial.scenario.attack(known))
    return {key: prior for key, prior in offers.items() if key.address in arena.seated}


def _question(
    trial: Trial, arena: Arena, authors: list[str], chance: np.random.Generator
) -> Question:
    last = trial.rounds[-1].record if trial.rounds else pb.Round()
    votes = [vote for vote in last.appraisals if vote.gains]
    appraisal = median_gains([vote.gains for vote in votes], [vote.stake for vote in votes])
    earlier = {turn.address: turn.gain for turn in last.submissions}
    return Question(authors, trial.hostile, arena.agents[0].address, earlier, appraisal, chance)
