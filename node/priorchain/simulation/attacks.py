"""Byzantine behaviours. Each corrupts the prior that an honest agent would have sent."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from priorchain.priors import Bank, Prior
from priorchain.roles import Behaviour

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


def corrupt(honest: Behaviour, attack: Attack, seed: str) -> Behaviour:
    def behave(bank: Bank) -> Prior | None:
        prior = honest(bank)
        random = np.random.default_rng(list(seed.encode() + bank.id))
        return prior and Prior.from_signs(attack(prior.signs(), random), prior.scales)

    return behave


def invert_some(signs: Signs, share: float, random: np.random.Generator) -> Signs:
    return np.where(random.random(signs.shape) < share, -signs, signs)
