"""Agreement with other libraries, and each difference that the manual lists."""

import math

import numpy as np
import pytest
import scipy
import torch

from bench.peers import byzfl, flower
from priorchain import aggregation as ours

pytestmark = pytest.mark.slow


@pytest.fixture(params=[(7, 1), (12, 2), (31, 7)], ids=str)
def case(request):
    workers, f = request.param
    array = np.random.default_rng(workers).normal(size=(workers, 200))
    return torch.from_numpy(array), array, f


def results(array, weights=None):
    return [([row], 1 if weights is None else weights[index]) for index, row in enumerate(array)]


def agree(result, *others, atol=1e-12):
    for other in others:
        np.testing.assert_allclose(result, other, atol=atol, rtol=0)


def test_means(case):
    stacked, array, f = case
    weights, ratio = list(range(1, len(array) + 1)), (f + 0.5) / len(array)
    agree(
        ours.mean(stacked, weights=weights),
        np.average(array, 0, weights),
        flower.aggregate(results(array, weights))[0],
    )
    agree(
        ours.trimmed_mean(stacked, ratio),
        scipy.stats.trim_mean(array, ratio),
        flower.aggregate_trimmed_avg(results(array), ratio)[0],
        byzfl.TrMean(f)(array),
    )


def test_medians(case):
    stacked, array, _ = case
    weights = np.random.default_rng(0).integers(1, 9, len(array))
    agree(ours.median(stacked), stacked.median(dim=0).values)
    agree(
        ours.median(stacked, midpoint=True),
        np.median(array, 0),
        flower.aggregate_median(results(array))[0],
        byzfl.Median()(array),
    )
    agree(
        ours.weighted_median(stacked, weights),
        np.quantile(array, 0.5, 0, weights=weights, method="inverted_cdf"),
    )


def test_krums(case):
    stacked, array, f = case
    agree(
        ours.krum(stacked, f),
        flower.aggregate_krum(results(array), f, 0)[0],
        byzfl.Krum(f + 1)(array),
    )
    agree(ours.multi_krum(stacked, f), flower.aggregate_krum(results(array), f, len(array) - f)[0])
    agree(
        ours.bulyan(stacked, f),
        flower.aggregate_bulyan(results(array), f, flower.aggregate_krum, to_keep=0)[0],
    )


def test_geometric_median(case):
    stacked, array, _ = case

    def cost(point):
        distances = np.linalg.norm(array - point, axis=1)
        return distances.sum(), ((point - array) / distances[:, None]).sum(axis=0)

    optimum = scipy.optimize.minimize(cost, array.mean(axis=0), jac=True, tol=1e-9).x
    agree(
        ours.geometric_median(stacked), optimum, byzfl.GeometricMedian(1e-9, 200)(array), atol=1e-5
    )


def test_where_they_differ():
    def column(*values):
        return np.array(values, float)[:, None]

    assert byzfl.Krum(1)(column(9, 11, 12, 13, 16)) == 11
    assert flower.aggregate_trimmed_avg(results(column(1, 2, 1e9)), 0.25)[0] > 3e8
    assert scipy.stats.trim_mean([1, 2, 1e9], 0.25) > 3e8
    assert np.quantile([-1, 1], 0.5, weights=[2**60, 2**60 + 1], method="inverted_cdf") == -1
    assert byzfl.GeometricMedian()(column(99, 100, 101, 100, 1e6)) != pytest.approx(100, abs=0.5)

    poisoned = column(*[1] * 7, math.nan)
    assert torch.from_numpy(poisoned).median(dim=0).values.isnan()
    assert np.isnan(
        [
            np.median(poisoned),
            *flower.aggregate_krum(results(poisoned), 2, 0)[0],
            *byzfl.Krum(2)(poisoned),
        ]
    ).all()
