"""Shapes large enough for several tiles, both threads, and every pass of the count."""

import numpy as np
import pytest

from priorchain.priors import Prior, aggregate_priors, median
from priorchain.priors.bitsum import Election, winners
from tests.world import random_prior

WEIGHTS = {
    "equal": lambda random, n: [5] * n,
    "nearly equal": lambda random, n: [2**62 + int(w) for w in random.integers(0, 3, n)],
    "40 bits": lambda random, n: random.integers(0, 2**40, n).tolist(),
    "skewed": lambda random, n: [1 << int(bits) for bits in random.integers(0, 130, n)],
}


def naive_winners(bits, weights, limit):
    """One exact sum for each distinct set of backers."""
    sets, which = np.unique(np.packbits(bits, axis=0), axis=1, return_inverse=True)
    backers = np.unpackbits(sets, axis=0, count=len(weights)).astype(object)
    return (np.array(weights, object) @ backers > limit).astype(bool)[which.ravel()]


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize(("voters", "length"), [(1, 2_049), (2, 1), (10, 33_001), (67, 2_048)])
def test_it_equals_exact_sums_at_any_limit(kind, voters, length):
    random = np.random.default_rng(voters)
    weights, votes = (
        WEIGHTS[kind](random, voters),
        random.integers(0, 256, (voters, length), np.uint8),
    )
    votes[:, 0] = 0b1100  # everyone, and nobody
    for limit in (
        0,
        sum(weights) // 2,
        sum(weights[::2]),
        max(sum(weights) - 1, 0),
        2 * sum(weights),
    ):
        found = np.unpackbits(winners(list(votes), [Election(weights, limit)]))
        assert np.array_equal(found, naive_winners(np.unpackbits(votes, axis=1), weights, limit))


def test_the_kernel_is_never_given_bitmaps_that_it_could_overrun():
    good, election = np.zeros(4_096, np.uint8), Election([1, 1], 1)
    for votes in ([good, good[:-1]], [good[::2]] * 2, [good], [good] * 3):
        with pytest.raises(ValueError, match="contiguous bitmap of the same length"):
            winners(votes, [election])


@pytest.mark.parametrize("densities", [[0.9] * 5, [0.05] * 5, [0.9, 0.05, 0.9, 0.0, 0.05]], ids=str)
def test_packed_sparse_and_mixed_priors_agree_with_a_plain_count_in_many_batches(
    densities, monkeypatch
):
    monkeypatch.setattr(median, "_MIN_SPARE_BYTES", 1)
    random, weights, stakes = np.random.default_rng(0), [9, 8, 3, 1, 2], [3, 4, 1, 1, 2]
    priors = [random_prior(random, (131, 1_001), density) for density in densities]
    signs = np.stack([prior.signs().ravel() for prior in priors])
    plus, minus = (
        naive_winners(signs == s, weights, 11) & naive_winners(signs == s, stakes, 5)
        for s in (1, -1)
    )
    merged = aggregate_priors(priors, weights, stakes=stakes, seated=15)
    assert merged.nonzeros > 100
    assert merged == Prior.from_signs((plus.astype(int) - minus).reshape(131, 1_001), merged.scales)


def test_sparse_priors_with_more_winners_than_one_batch_holds():
    one = random_prior(np.random.default_rng(0), (800, 2_000), 0.05)
    assert aggregate_priors([one] * 3, [1, 2, 3], stakes=[1, 1, 1]) == one
