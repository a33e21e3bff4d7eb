import hashlib

import numpy as np
import pytest

from priorchain.member.kinds.classifier import votes
from priorchain.member.kinds.classifier.basis import unit_rows
from priorchain.member.kinds.classifier.centroids import Centroids
from priorchain.priors import Prior, aggregate_priors
from priorchain.priors.label_layout import EXTRAS

WIDTH = 192


def voted(members, weights, chance):
    signs = (votes.signs_for(rows, 16, 0.5, chance) for rows in members)
    priors = [Prior.from_signs(one, [1] * len(one)) for one in signs]
    merged = aggregate_priors(priors, weights, stakes=weights, seated=sum(weights))
    return votes.vectors_in(votes.votes_in(merged.signs()), WIDTH)


@pytest.mark.parametrize("weights", [[1, 1], [1] * 10, [5, 4, 4, 3, 3, 2, 2]])
def test_one_member_is_heard_on_its_own_label_and_a_label_that_nobody_has_stays_empty(weights):
    chance = np.random.default_rng(0)
    members = np.zeros((len(weights), 2, WIDTH))
    members[-1, 0] = unit_rows(chance.standard_normal(WIDTH))
    heard, empty = voted(members, weights, chance)
    assert unit_rows(heard) @ members[-1, 0] > 0.75
    assert not empty.any()


def test_the_vote_gives_the_mean_its_size_and_measures_its_noise():
    chance = np.random.default_rng(0)
    mean = 0.6 * unit_rows(chance.standard_normal((1, WIDTH - EXTRAS)))
    noisy = (chance.normal(mean, np.sqrt(0.8 / mean.size)) for _ in range(4))
    members = [Centroids(one, np.array([0.8]), np.ones(1)).vectors(chance) for one in noisy]
    found = Centroids.of_vectors(voted(members, [1] * 4, chance))
    assert found.means[0] @ mean[0] / 0.36 == pytest.approx(1, abs=0.3)
    assert found.noise[0] == pytest.approx(np.square(found.means - mean).sum(), rel=0.5)


def test_the_rotations_are_part_of_the_format():
    expected = hashlib.shake_256(b"priorchain rotations/1").digest(1)[0]
    flips = [1 if expected >> 7 - bit & 1 else -1 for bit in range(8)]
    constant = votes.vectors_in(np.eye(1, 8), 8)  # the first cosine is flat
    assert (8 * constant[0]).round().tolist() == flips
