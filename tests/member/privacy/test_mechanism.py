import numpy as np
import pytest
from prv_accountant import PoissonSubsampledGaussianMechanism, PRVAccountant
from scipy import stats

from priorchain.member.privacy.mechanism import Mechanism, best_guess, calibrate, clipped


@pytest.mark.slow
@pytest.mark.parametrize(
    ("epsilon", "releases", "rate"), [(8, 30, 0.25), (1, 30, 0.25), (3, 500, 0.01)]
)
def test_a_second_accountant_finds_the_same_epsilon(epsilon, releases, rate):
    noise = calibrate(epsilon, 1e-5, releases, rate).noise_multiplier
    theirs = PRVAccountant(
        PoissonSubsampledGaussianMechanism(rate, noise), 0.01, 1e-9, max_self_compositions=releases
    )
    least, estimate, _ = theirs.compute_epsilon(1e-5, releases)
    assert least <= epsilon
    assert estimate == pytest.approx(epsilon, rel=0.01)


def test_noise_is_gaussian_and_no_seed_repeats_it():
    def drawn():
        np.random.seed(0)
        return Mechanism(3.0, 1.0).noise(200_000)

    first, second = drawn(), drawn()
    assert stats.kstest(first, stats.norm(scale=3).cdf).pvalue > 1e-9
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.02


def test_batches_vary_in_size_as_poisson_sampling_makes_them():
    mechanism = Mechanism(1.0, 0.25)
    sizes = [sum(mechanism.samples() for _ in range(16)) for _ in range(2_000)]
    assert (np.mean(sizes), np.var(sizes)) == pytest.approx((4, 3), rel=0.2)


@pytest.mark.parametrize(
    ("vector", "result"),
    [([3, 4], [0.3, 0.4]), ([30, 40], [0.6, 0.8]), ([np.nan, 1], [0, 0]), ([np.inf, 1], [0, 0])],
)
def test_a_clipped_vector_is_never_longer_than_one(vector, result):
    assert clipped(np.array(vector, np.float32), 10).tolist() == pytest.approx(result)


def test_the_best_guess_starts_at_a_coins_toss():
    assert (best_guess(0, 0), best_guess(np.log(3), 0)) == pytest.approx((0.5, 0.75))
