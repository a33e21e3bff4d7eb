"""Shapes large enough for several tiles, both threads, and every pass of the count."""

import numpy as np
import pytest

from priorchain.priors import Prior, aggregate_priors, median, tally
from priorchain.priors.bitsum import Election, winners, winners_both_ways
from priorchain.priors.voting import reach
from tests.in_process import random_prior

WEIGHTS = {
    "equal": lambda random, n: [5] * n,
    "nearly equal": lambda random, n: [2**62 + int(w) for w in random.integers(0, 3, n)],
    "40 bits": lambda random, n: random.integers(0, 2**40, n).tolist(),
    "skewed": lambda random, n: [1 << int(bits) for bits in random.integers(0, 130, n)],
}


def naive_winners(bits, weights, limit):
    """Exact sums, from a table for every eight voters."""
    sums = np.zeros(bits.shape[1], object)
    for first, sets in zip(range(0, len(weights), 8), np.packbits(bits, axis=0), strict=True):
        eight = list(enumerate(weights[first : first + 8]))
        table = [sum(w for n, w in eight if backers & 128 >> n) for backers in range(256)]
        sums += np.array(table, object)[sets]
    return sums > limit


@pytest.mark.slow
@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize(("voters", "length"), [(1, 2_049), (2, 1), (10, 66_001), (67, 2_048)])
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
        elections, bits = [Election(weights, limit)], np.unpackbits(votes, axis=1)
        expected = [naive_winners(side, weights, limit) for side in (bits, 1 - bits)]
        assert np.array_equal(np.unpackbits(winners(list(votes), elections)), expected[0])
        both = winners_both_ways(list(votes), elections)
        assert np.array_equal(np.unpackbits(both, axis=1), expected)


@pytest.mark.slow
@pytest.mark.parametrize("voters", [8, 57, 256])
def test_votes_that_are_all_nearly_tied_are_decided_by_the_last_digit(voters):
    random = np.random.default_rng(voters)
    weights = [2**61 + int(extra) for extra in random.integers(0, 4, voters)]
    bits = random.permuted(np.tile(np.arange(voters, dtype=np.uint8)[:, None] % 2, 16_384), axis=0)
    limit = voters // 2 * (2**61 + 1) + voters // 4
    found = winners(list(np.packbits(bits, axis=1)), [Election(weights, limit)])
    expected = naive_winners(bits, weights, limit)
    assert 0.05 < expected.mean() < 0.95
    assert np.array_equal(np.unpackbits(found), expected)


def test_the_kernel_is_never_given_bitmaps_that_it_could_overrun():
    good, election = np.zeros(4_096, np.uint8), Election([1, 1], 1)
    for votes in ([good, good[:-1]], [good[::2]] * 2, [good], [good] * 3):
        with pytest.raises(ValueError, match="contiguous bitmap of the same length"):
            winners(votes, [election])


@pytest.mark.parametrize(
    "densities", [[1] * 5, [0.9] * 5, [0.05] * 5, [0.9, 0.05, 1, 0.0, 0.05]], ids=str
)
def test_packed_sparse_and_mixed_priors_agree_with_a_plain_count_in_many_batches(
    densities, monkeypatch
):
    monkeypatch.setattr(median, "_MIN_SPARE_BYTES", 1)
    monkeypatch.setattr(tally, "_SORTED_AT_ONCE", 100)
    random, weights, stakes = np.random.default_rng(0), [9, 8, 3, 1, 2], [3, 4, 1, 1, 2]
    priors = [random_prior(random, (131, 1_001), density) for density in densities]
    signs = np.stack([prior.signs().ravel() for prior in priors])
    plus, minus = (
        naive_winners(signs == s, weights, 11) & naive_winners(signs == s, stakes, 5)
        for s in (1, -1)
    )
    merged = aggregate_priors(priors, weights, stakes=stakes, seated=15)
    assert merged.nonzeros > 100
    assert merged.scales.tolist() == [
        min(reach(scales, weights, 11), reach(scales, stakes, 5))
        for scales in np.array([prior.scales for prior in priors]).T.tolist()
    ]
    assert merged == Prior.from_signs((plus.astype(int) - minus).reshape(131, 1_001), merged.scales)


def test_sparse_priors_with_more_winners_than_one_batch_holds():
    one = random_prior(np.random.default_rng(0), (800, 2_000), 0.05)
    assert aggregate_priors([one] * 3, [1, 2, 3], stakes=[1, 1, 1]) == one
