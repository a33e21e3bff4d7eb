"""Vectors as signs, such that the chain's vote on the signs gives about the vectors' sum.

Each vector is turned by several public rotations, which makes its numbers alike in size. Each
number then takes a pair of signs. (+, +) and (−, −) vote, the more often the larger the number is.
(+, −) and (−, +) abstain, at the toss of a coin.

A zero cannot abstain, since the median counts it: those who lack a label would outvote those who
have it. But whatever the abstainers add to the first sign of a pair, they take from the second. So
the sum of the pair's two medians is 0 if nobody voted, and otherwise leans with the voters.
"""

import hashlib
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct, idct

from priorchain.member.kinds.classifier.basis import Floats


def signs_for(
    vectors: Floats, rotations: int, dither: float, chance: np.random.Generator
) -> NDArray[np.int8]:
    """[rows, 2 × rotations × width].

    A number of the usual size in a unit vector is 1 to `dither`.
    """
    rows, width = vectors.shape
    flipped = vectors.astype(np.float32)[:, None] * _flips(rotations, width)
    turned = np.sqrt(width) * dct(flipped, norm="ortho").reshape(rows, -1)
    votes = abs(turned) > dither * chance.random(turned.shape, np.float32)
    coins = 2 * chance.integers(2, size=turned.shape, dtype=np.int8) - 1
    first = np.where(votes, np.sign(turned).astype(np.int8), coins)
    second = np.where(votes, first, -first)
    return np.stack([first, second], axis=-1).reshape(rows, -1)


def votes_in(values: NDArray[np.number]) -> NDArray[np.float32]:
    """The mean of each pair, in rows of a bank or of a prior's signs."""
    return np.asarray(np.add(values[:, 0::2], values[:, 1::2], dtype=np.float32) / 2)


def vectors_in(votes: Floats, width: int) -> NDArray[np.float64]:
    """[rows, width]: turned back, and averaged over the rotations."""
    by_rotation = votes.reshape(len(votes), -1, width)
    back = idct(by_rotation, norm="ortho") * _flips(by_rotation.shape[1], width)
    return np.asarray(back.mean(axis=1, dtype=float) / np.sqrt(width))


def values_for(vectors: Floats) -> Floats:
    """Rows of a bank with one rotation, which hold exactly these vectors."""
    width = vectors.shape[1]
    return np.repeat(np.sqrt(width) * dct(vectors * _flips(1, width), norm="ortho"), 2, axis=1)


@cache
def _flips(rotations: int, width: int) -> NDArray[np.int8]:
    """A rotation is these signs and then a cosine transform.

    A hash gives every machine the same.
    """
    size = rotations * width
    stream = hashlib.shake_256(b"priorchain rotations/1").digest(-(-size // 8))
    bits = np.unpackbits(np.frombuffer(stream, np.uint8), count=size).astype(np.int8)
    return (2 * bits - 1).reshape(rotations, width)
