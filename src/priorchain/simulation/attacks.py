"""Byzantine behaviours. Each corrupts the prior that an honest agent would have sent."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from priorchain.priors import Bank, Prior
from priorchain.roles import Behaviour
from priorchain.roles.agent import show

Signs = NDArray[np.int8]
Attack = Callable[[Signs, np.random.Generator], Signs]

MIMICRY_INVERTS = 0.1


def noise(signs: Signs, random: np.random.Generator) -> Signs:
    """As many signs as an honest prior has, at random places and with random directions."""
    shuffled = random.permutation(signs.ravel()).reshape(signs.shape)
    return invert_some(shuffled, 0.5, random)


def inversion(signs: Signs, random: np.random.Generator) -> Signs:
    return -signs


def mimicry(signs: Signs, random: np.random.Generator) -> Signs:
    """Mostly honest, so as to pass the gate and carry some wrong signs into the vote."""
    return invert_some(signs, MIMICRY_INVERTS, random)


ATTACKS: dict[str, Attack] = {"noise": noise, "inversion": inversion, "mimicry": mimicry}


@dataclass(frozen=True)
class Corrupted:
    honest: Behaviour
    attack: Attack
    seed: str

    def __call__(self, bank: Bank) -> Prior | None:
        prior = self.honest(bank)
        random = np.random.default_rng(list(self.seed.encode() + bank.id))
        return prior and Prior.from_signs(self.attack(prior.signs(), random), prior.scales)

    def observe(self, aggregate: Prior) -> None:
        show(aggregate, self.honest)


def invert_some(signs: Signs, share: float, random: np.random.Generator) -> Signs:
    return np.where(random.random(signs.shape) < share, -signs, signs)
