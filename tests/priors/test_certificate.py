"""The certificate against brute force: every coalition, and everything that it could send."""

from itertools import product

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from priorchain import v1 as pb
from priorchain.priors import Prior, aggregate_priors
from priorchain.priors.certificate import Certificate, certify
from tests.in_process import random_prior

TOP = 999
SIGNS = st.lists(st.sampled_from([1, 1, 1, 0, -1]), min_size=4, max_size=4)
SEATS = st.lists(
    st.tuples(st.integers(1, 4), st.sampled_from([0, 501, 700, TOP]), SIGNS), min_size=1, max_size=4
)


def vote(seats):
    """Each seat is a stake, a quality (0 if it had no weight) and signs."""
    weights = [stake * quality for stake, quality, _ in seats]
    if not any(weights):
        return np.zeros(4)
    priors = [Prior.from_signs([signs], [1]) for *_, signs in seats]
    return aggregate_priors(priors, weights, stakes=[stake for stake, *_ in seats]).signs()[0]


def every_result(seats, budget):
    """Positions are voted on apart, so one sign for all of them covers every prior."""
    for *owned, brought in product(*(range(s + 1) for s, *_ in seats), range(budget + 1)):
        if (held := sum(owned) + brought) <= budget:
            loyal = [(s - lost, *rest) for (s, *rest), lost in zip(seats, owned, strict=True)]
            for quality, sign in product([0, 501, TOP], [-1, 0, 1]):
                yield vote([*loyal, (held, quality, [sign] * 4)])


def certificate(seats, budget):
    priors = {bytes([n]): Prior.from_signs([signs], [1]) for n, (*_, signs) in enumerate(seats)}
    turns = [
        pb.Submission(stake=stake, quality=quality, weight=stake * quality, prior_id=prior_id)
        for (stake, quality, _), prior_id in zip(seats, priors, strict=True)
    ]
    return certify(Prior.from_signs([vote(seats).astype(int)], [1]), turns, priors.get, budget, TOP)


@pytest.mark.slow
@settings(max_examples=60)
@given(SEATS, st.integers(0, 3))
@example([(2, TOP, [1] * 4)], 1)  # an exact tie of weight
@example([(4, TOP, [1] * 4), (5, 0, [0] * 4)], 1)  # exactly a third of the stake is left
@example([(1, TOP, [1, 1, 1, 0]), (3, 501, [1, 1, 0, 1]), (1, 501, [1, 0, 1, 1])], 1)
def test_the_certificate_is_what_brute_force_finds(seats, budget):
    signs = vote(seats)
    is_certain = np.all([result == signs for result in every_result(seats, budget)], axis=0)
    backing = [
        sum(s * q for s, q, own in seats if own[at] == signs[at]) for at in signs.nonzero()[0]
    ]
    found = certificate(seats, budget)
    assert (found.signs, found.certain) == (len(backing), (is_certain & (signs != 0)).sum())
    assert found.least_weight == min(backing, default=0)


def test_the_whole_supply_and_more_does_not_overflow():
    seats = [(10**15, TOP, [1] * 4)]
    budgets = [10**15 // 2 - 1, 10**15 // 2, 2**64 - 1]
    assert [certificate(seats, budget).certain for budget in budgets] == [4, 0, 0]


@pytest.mark.parametrize("density", [0.04, 0.7, 1])
@pytest.mark.parametrize("coalition", [0, 40, 150, 400])
def test_many_seats_give_what_a_walk_through_each_signs_backers_gives(density, coalition):
    random = np.random.default_rng(coalition)
    common, turns, priors = random_prior(random, (7, 101), density).signs(), [], {}
    for number in range(19):
        own = random_prior(random, (7, 101), density).signs()
        signs = np.where(random.random(own.shape) < 0.7, common, own)
        priors[bytes([number])] = Prior.from_signs(signs, [1] * 7)
        stake, quality = int(random.integers(1, 99)), int(random.integers(501, TOP))
        facts = {"stake": stake, "quality": quality, "weight": stake * quality}
        turns.append(pb.Submission(prior_id=bytes([number]), **facts))
    aggregate = aggregate_priors(list(priors.values()), [turn.weight for turn in turns])
    agrees = {id: prior.signs() == aggregate.signs() for id, prior in priors.items()}
    total, seated = sum(t.weight for t in turns), sum(t.stake for t in turns)
    weights, certain = [], 0
    for place in zip(*aggregate.signs().nonzero(), strict=True):
        backers, left, loyal = [t for t in turns if agrees[t.prior_id][place]], coalition, 0
        for turn in sorted(backers, key=lambda turn: -turn.quality):
            loyal += max(turn.stake - left, 0) * turn.quality
            left = max(left - turn.stake, 0)
        weights.append(sum(turn.weight for turn in backers))
        has_floor = 3 * (sum(turn.stake for turn in backers) - coalition) > seated
        certain += has_floor and loyal > total - weights[-1] + coalition * TOP
    expected = Certificate(len(weights), certain, min(weights))
    assert certify(aggregate, turns, priors.get, coalition, TOP) == expected
