import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from priorchain.priors import MAX_SCALE, Prior, aggregate_priors, plain_median
from priorchain.priors.voting import best_strength, has_quorum, quality, weighted_median
from priorchain_ledger import Reason
from tests.in_process import prior, rejected

SHAPE = (2, 37)


@st.composite
def priors(draw):
    """Sparse and packed ones, with few enough distinct values that ties are common."""
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    density = draw(st.sampled_from([0.0, 0.04, 0.5, 1.0]))
    signs = random.choice([-1, 1, 1], SHAPE) * (random.random(SHAPE) < density)
    return Prior.from_signs(signs, random.choice([0, 1, 2, 500, MAX_SCALE], SHAPE[0]))


sizes = st.one_of(st.integers(1, 4), st.integers(2**60, 2**60 + 2), st.integers(1, 2**80))
qualities = st.one_of(st.just(0), st.integers(501, 999))
agents = st.lists(st.tuples(priors(), sizes, qualities), min_size=1, max_size=9)


def merge(entries, idle_stake=0, rule=aggregate_priors):
    sources, stakes, quality = zip(*entries, strict=True)
    weights = [stake * q for stake, q in zip(stakes, quality, strict=True)]
    assume(any(weights))
    return rule(sources, weights, stakes=stakes, seated=sum(stakes) + idle_stake)


@pytest.mark.slow
@given(agents, st.integers(0, 4), st.randoms())
def test_it_equals_the_plain_definition_in_any_order(entries, idle_stake, random):
    merged = merge(entries, idle_stake)
    assert merged == merge(entries, idle_stake, plain_median.aggregate_priors)
    assert merged == merge(random.sample(entries, len(entries)), idle_stake)


@pytest.mark.slow
@given(agents, agents, st.integers(0, 4))
def test_it_stays_within_the_honest_range_while_honest_weight_exceeds_the_rest(one, other, idle):
    def weight(side):
        return sum(stake * q for _, stake, q in side)

    hostile, honest = sorted([one, other], key=weight)
    assume(weight(honest) > weight(hostile))
    merged = merge(honest + hostile, idle)
    signs = np.stack([p.signs() for p, _, q in honest if q])
    scales = np.stack([p.scales for p, _, q in honest if q])
    in_range = (signs.min(axis=0) <= merged.signs()) & (merged.signs() <= signs.max(axis=0))
    assert (in_range | (merged.signs() == 0)).all()
    assert (merged.scales <= scales.max(axis=0)).all()
    # The stake floor can only pull a scale down, and only when honest priors do not clear it.
    seated = sum(stake for _, stake, _ in honest + hostile) + idle
    if 3 * sum(stake for _, stake, q in honest if q) > seated:
        assert (merged.scales >= scales.min(axis=0)).all()


@given(st.lists(st.tuples(priors(), sizes), min_size=1, max_size=9))
def test_without_the_floor_signs_and_scales_are_within_the_range_of_any_majority(entries):
    merged = aggregate_priors(*zip(*entries, strict=True))
    total, majority = sum(weight for _, weight in entries), []
    while 2 * sum(weight for _, weight in majority) <= total:
        majority.append(entries[len(majority)])
    for part in (Prior.signs, lambda p: p.scales):
        values = np.stack([part(p) for p, _ in majority])
        assert ((values.min(axis=0) <= part(merged)) & (part(merged) <= values.max(axis=0))).all()


@pytest.mark.slow
@given(agents, agents)
def test_a_third_of_the_seated_stake_never_sets_a_sign_or_raises_a_scale(honest, hostile):
    short = 2 * sum(stake for _, stake, _ in hostile) - sum(stake for _, stake, _ in honest)
    merged = merge(honest + hostile, idle_stake=max(short, 0))
    backers = [p for p, _, q in honest if q] + [Prior.from_signs(np.zeros(SHAPE, int), [0, 0])]
    assert np.any([p.signs() == merged.signs() for p in backers], axis=0).all()
    assert (merged.scales <= np.max([p.scales for p in backers], axis=0)).all()


@pytest.mark.slow
@given(agents, st.lists(sizes, min_size=2, max_size=6), priors(), st.integers(501, 999))
def test_splitting_a_stake_changes_nothing(others, parts, split_prior, q):
    whole = merge([*others, (split_prior, sum(parts), q)])
    assert whole == merge([*others, *((split_prior, part, q) for part in parts)])


def test_an_exact_tie_gives_zero_and_one_unit_breaks_it():
    opposed = [prior("-0000"), prior("+0000")]
    assert aggregate_priors(opposed, [2**60, 2**60]).signs()[0, 0] == 0
    assert aggregate_priors(opposed, [2**60, 2**60 + 1]).signs()[0, 0] == 1


def test_the_median_may_be_a_value_that_no_honest_agent_sent():
    sources = [prior("-0000"), prior("+0000"), prior("00000")]
    assert aggregate_priors(sources, [5, 5, 1]).nonzeros == 0


def test_the_floor_takes_more_than_exactly_a_third():
    assert aggregate_priors([prior()], [1], stakes=[100], seated=300).is_empty
    assert aggregate_priors([prior()], [1], stakes=[100], seated=299) == prior()


def test_attackers_can_shrink_a_scale_that_honest_priors_are_too_few_to_hold():
    sources = [prior(scale=1_000)] * 3 + [prior(scale=1)] * 2
    assert aggregate_priors(sources, [1] * 5, stakes=[1] * 5, seated=10) == prior(scale=1)


@pytest.mark.parametrize(
    ("sources", "weights", "options", "cause"),
    [
        ([], [], {}, "no priors"),
        ([prior()], [0], {}, "every weight is zero"),
        ([prior()], [-1], {}, "weight 0 is negative"),
        ([prior()], [0.5], {}, "not an integer"),
        ([prior()], [1, 1], {}, "2 weights for 1 priors"),
        ([prior(), prior("+")], [1, 1], {}, "prior 1 has shape"),
        ([prior()], [1], {"stakes": [5], "seated": 4}, "more than the 4 seated"),
        ([prior()], [1], {"seated": 4}, "without stakes"),
    ],
)
def test_bad_arguments_are_named(sources, weights, options, cause):
    with rejected(Reason.BAD_ARGUMENT, cause):
        aggregate_priors(sources, weights, **options)


@given(st.lists(st.tuples(st.integers(-3, 3), sizes), min_size=1))
def test_the_median_of_gains_equals_a_naive_sort(pairs):
    values, weights = zip(*pairs, strict=True)
    assert weighted_median(values, weights) == plain_median.weighted_median(values, weights)


@pytest.mark.parametrize(
    ("gain", "expected"),
    [
        (0, 500),
        (40, 500),
        (41, 501),
        (20_000, 750),
        (-13_333, 300),
        (-13_334, 299),
        (16_000_000, 999),
    ],
)
def test_quality(gain, expected):
    assert quality(gain) == expected


def test_quorum_is_exactly_two_thirds():
    assert has_quorum(acted=200, seated=300)
    assert not has_quorum(acted=200, seated=301)


def test_the_weakest_of_equally_good_strengths_wins():
    assert best_strength([1, 5, 9, 9, 2, 0, -4]) == (4, 9)
