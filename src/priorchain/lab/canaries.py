"""An audit of differential privacy in one run (Steinke, Nasr and Jagielski 2023, arXiv 2305.08846).

Each canary joins an agent's records on the toss of a coin. The attacker knows the canaries and all
other records, sees the agent's priors, and guesses the tosses. Enough right guesses refute a
claimed ε. Validators reject every round, which lets the attacker add up the evidence at one bank.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.stats import binom
from torch import Tensor
from torch.nn.functional import normalize

from priorchain.lab.leakage import auc, unmixed
from priorchain.member.batches.examples import Example
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.private_learning import CLIP, PrivateLearner
from priorchain.member.privacy.curator import Curator, Simulated, Vector
from priorchain.member.privacy.mechanism import calibrate
from priorchain.member.privacy.units import sampler_of
from priorchain.priors import Bank

DELTA, ROUNDS, SAMPLING_RATE = 1e-5, 6, 0.5
_DOUBT = 0.05  # the chance that the bound exceeds the true ε
_GUESSED = (0.1, 0.4, 1.0)  # shares of the canaries; the attacker abstains on the rest
_PROMPT, _ANSWER = 3, 2  # tokens
_MOST_VALUES = 350_000_000  # of the canaries' gradients in memory; beyond it, positions are skipped


@dataclass(frozen=True)
class Audited:
    agent: str
    claimed_epsilon: float
    auc: float
    lower_bound: float  # on ε

    @property
    def is_refuted(self) -> bool:
        return self.lower_bound > self.claimed_epsilon


class _Unclipped(Curator):
    def _bounded(self, vector: Vector) -> Vector:
        return CLIP * vector


def plant(count: int, vocabulary: int, chance: np.random.Generator) -> list[Example]:
    """Random tokens, whose gradients are large and unlike each other's."""
    learned = (False,) * _PROMPT + (True,) * _ANSWER
    rows = chance.integers(vocabulary, size=(count, len(learned))).tolist()
    return [Example(tuple(row), learned, has_answer=True) for row in rows]


def audit(
    adapted: AdaptedModel,
    known: Sequence[Example],
    canaries: Sequence[Example],
    epsilon: float,
    chance: np.random.Generator,
) -> list[Audited]:
    """The real agent, and then two broken ones, which show that the audit can fail."""
    is_in = chance.random(len(canaries)) < 0.5
    sample = sampler_of([[one] for one in (*known, *compress(canaries, is_in))])
    mechanism = calibrate(epsilon, DELTA, ROUNDS, SAMPLING_RATE)
    silent = replace(mechanism, noise_multiplier=0.0)
    curators = {
        "as shipped": Curator(sample, Simulated(mechanism, ROUNDS)),
        "without noise": Curator(sample, Simulated(silent, ROUNDS)),
        "without clipping": _Unclipped(sample, Simulated(mechanism, ROUNDS)),
    }
    agents = {name: PrivateLearner(adapted, curator) for name, curator in curators.items()}
    seen = np.stack([_summed_signs(agent, adapted) for agent in agents.values()])
    found = []
    for name, scores in zip(agents, _scores(adapted, known, canaries, seen), strict=True):
        area = auc(torch.from_numpy(scores[is_in]), torch.from_numpy(scores[~is_in]))
        found.append(Audited(name, epsilon, area, lower_bound(scores, is_in, DELTA)))
    return found


def lower_bound(scores: NDArray[np.float64], is_in: NDArray[np.bool_], delta: float) -> float:
    """The attacker guesses "in" for the highest scores, and "out" for as many of the lowest."""
    truth, bounds = is_in[scores.argsort()], []
    for share in _GUESSED:
        each = max(int(share * len(truth)) // 2, 1)
        right = int(truth[-each:].sum() + (~truth[:each]).sum())
        bounds.append(_least_epsilon(len(truth), 2 * each, right, delta, _DOUBT / len(_GUESSED)))
    return max(bounds)


def _least_epsilon(canaries: int, guesses: int, right: int, delta: float, doubt: float) -> float:
    def chance_of_doing_as_well(epsilon: float) -> float:
        """At most, by the paper's Corollary 5.4."""
        fewer = np.arange(right + 1)
        tails = binom.sf(right - fewer - 1, guesses, 1 / (1 + np.exp(-epsilon)))
        slack = np.max((tails[1:] - tails[0]) / fewer[1:], initial=0)
        return float(tails[0] + 2 * canaries * delta * slack)

    if chance_of_doing_as_well(0) >= doubt:
        return 0.0
    return float(brentq(lambda epsilon: chance_of_doing_as_well(epsilon) - doubt, 0, 30))


def _summed_signs(agent: PrivateLearner, adapted: AdaptedModel) -> NDArray[np.float64]:
    layout = adapted.basis.layout
    priors = filter(None, (agent(Bank.empty(*layout.shape)) for _ in range(ROUNDS)))
    signs = np.array([prior.signs().ravel()[: layout.positions] for prior in priors], np.float64)
    return np.asarray(signs.sum(axis=0))


def _scores(
    adapted: AdaptedModel,
    known: Sequence[Example],
    canaries: Sequence[Example],
    seen: NDArray[np.float64],
) -> NDArray[np.float64]:
    """[agents, canaries]: the signs, regressed on the gradients of the canaries and the rest."""
    zero = torch.zeros(adapted.basis.layout.shape)
    stride = -(-len(canaries) * seen.shape[1] // _MOST_VALUES)
    signs = torch.from_numpy(seen[:, ::stride]).float()

    def descents(examples: Sequence[Example]) -> Iterator[Tensor]:
        return (-normalize(one[::stride], dim=0) for one in adapted.each_gradient(examples, zero))

    rows = torch.empty(len(canaries) + 1, signs.shape[1])
    rows[-1] = normalize(torch.as_tensor(sum(descents(known))), dim=0)
    for row, descent in zip(rows[:-1], descents(canaries), strict=True):
        row.copy_(descent)
    return np.asarray(unmixed(rows @ rows.T, rows @ signs.T)[:-1].T)
