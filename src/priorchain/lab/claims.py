"""Three claims of the Decentralized Semantic Optimization paper, each measured and judged."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import linear_regression, mean, median

import numpy as np
import torch

from priorchain.lab import attacks
from priorchain.lab.logits import TextPopulation, TextRoundWork
from priorchain.lab.outcomes import Outcome
from priorchain.member.kinds.logits.fitting import Learner
from priorchain.member.kinds.logits.reading import Reading
from priorchain.priors import MICRO, Bank
from priorchain.priors.voting import weighted_median

_DRAWS = 400
_AGENTS, _DOCUMENTS = 24, 8


@dataclass(frozen=True)
class Claim:
    claim: str
    test: str
    holds: bool
    rows: list[dict[str, float]]


def quality_gap(population: TextPopulation) -> Claim:
    """More agents than the population has: each gets documents drawn from all honest ones."""
    start, chance = _start(population), np.random.default_rng(0)
    pool = Reading.join(population.honest)
    names = pool.documents.unique().numpy()
    hands = (chance.choice(names, min(_DOCUMENTS, len(names)), False) for _ in range(_AGENTS))
    texts = (pool.rows(torch.isin(pool.documents, torch.from_numpy(hand))) for hand in hands)
    priors = (Learner(text, population.background)(start.bank) for text in texts)
    qualities = [start.quality(prior) for prior in priors if prior]
    hostile = start.quality(attacks.barely_passing(_attacker_view(start)))

    def gap(count: int) -> float:
        honest = [int(q) for q in chance.choice(qualities, count)]
        everyone = honest + [hostile] * (3 * count // 7)
        return abs(weighted_median(everyone, everyone) - median(honest)) / 1_000

    counts = (7, 21, 63, 189)
    gaps = [mean(gap(count) for _ in range(_DRAWS)) for count in counts]
    logs = [math.log(max(gap, 1e-6)) for gap in gaps]
    slope = linear_regression([math.log(count) for count in counts], logs).slope
    return Claim(
        "The aggregate's quality is within O(1/√honest) of the honest median",
        f"with 30% hostile, the gap's exponent must be −0.4 or lower; it is {slope:.2f}",
        slope <= -0.4,
        [{"honest": count, "gap": gap} for count, gap in zip(counts, gaps, strict=True)],
    )


def noise_cost(outcomes: Sequence[Outcome]) -> Claim:
    rows = []
    for percent in sorted({outcome.percent for outcome in outcomes}):
        runs = [outcome for outcome in outcomes if outcome.percent == percent]
        rows.append({"hostile": percent / 100, "lost": 1 - kept(runs)})
    return Claim(
        "Noise costs O(f/n)",
        "random signs must lose no larger a share of the gain than their share of the stake",
        all(row["lost"] <= row["hostile"] for row in rows),
        rows,
    )


def detection(population: TextPopulation) -> Claim:
    """A validator with k tokens detects a prior if it finds no gain."""
    start, chance = _start(population), torch.Generator().manual_seed(0)
    holdout, known, rows = Reading.join(population.holdouts), _attacker_view(start), []
    for share in (0.0, 0.01, 0.1, 0.25, 0.5):
        prior = attacks.mimicry(share)(known) or known.nothing
        probe = torch.from_numpy(prior.signs()) * (population.schema.rules.probe / MICRO)
        gains = holdout.losses() - holdout.shifted(probe).losses()
        for tokens in (10, 100, 1_000):
            draws = torch.randint(len(gains), (_DRAWS, tokens), generator=chance)
            detected = float((gains[draws].sum(dim=1) <= 0).float().mean())
            claimed = 1 - (1 - share) ** tokens
            rows.append({"p": share, "k": tokens, "claimed": claimed, "measured": detected})
    return Claim(
        "k holdout samples detect a share p of inverted signs with probability 1 − (1 − p)^k",
        "the measured rate must be within 0.05 of that, or above it",
        all(row["measured"] >= row["claimed"] - 0.05 for row in rows),
        rows,
    )


def kept(runs: Sequence[Outcome]) -> float:
    """The share of the honest agents' own gain, over several seeds."""
    clean = sum(run.clean_drop for run in runs)
    return sum(run.drop for run in runs) / clean if clean > 0 else math.nan


def _start(population: TextPopulation) -> TextRoundWork:
    return TextRoundWork(population, Bank.empty(*population.schema.shape))


def _attacker_view(start: TextRoundWork) -> attacks.AttackerView:
    return attacks.AttackerView(start, [], [], None, np.random.default_rng(0))
