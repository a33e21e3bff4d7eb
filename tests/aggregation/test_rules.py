import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from priorchain import aggregation
from priorchain.aggregation import RULES, RobustnessWarning, aggregate, blocks, kernels
from tests.aggregation import naive

pytestmark = pytest.mark.filterwarnings("error::priorchain.aggregation.RobustnessWarning")

ROBUST = [rule for rule in RULES if rule != "mean"]
DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int64, torch.uint8]


def column(*values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype)[:, None]


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def buffer_of(stacked):
    return [{"w": row} for row in stacked]


@st.composite
def stacks(draw, least=1):
    """Small whole numbers: every dtype holds them and their distances exactly, and ties abound."""
    shape = draw(st.integers(least, 13)), draw(st.sampled_from([1, 3, 70]))
    random = torch.Generator().manual_seed(draw(st.integers(0, 2**16)))
    values = torch.randint(draw(st.sampled_from([3, 100])), shape, generator=random)
    return values.to(draw(st.sampled_from(DTYPES)))


def assert_is(result, expected, like):
    assert result.dtype == like.dtype
    wide = torch.tensor([float(value) for value in expected], dtype=torch.float64)
    tolerance = 0.5 + 1e-9
    if like.is_floating_point():
        precision = torch.finfo(like.dtype)
        tolerance = precision.eps * (4 * wide.abs() + precision.tiny)  # a tiny mean underflows
    assert ((result.double() - wide).abs() <= tolerance).all(), (result, wide)


weight_lists = st.lists(
    st.one_of(st.integers(0, 3), st.integers(2**60, 2**60 + 2), st.integers(0, 2**200)),
    min_size=13,
    max_size=13,
)


@pytest.mark.slow
@settings(max_examples=60)
@given(stacks(), weight_lists, st.booleans())
def test_means_and_medians_equal_their_naive_twins(stacked, weights, midpoint):
    rows, weights = naive.exact(stacked), [weights[0] + 1, *weights[1 : len(stacked)]]
    assert_is(aggregation.mean(stacked), naive.mean(rows), stacked)
    assert_is(aggregation.mean(stacked, weights=weights), naive.mean(rows, weights), stacked)
    assert_is(aggregation.median(stacked, midpoint=midpoint), naive.median(rows, midpoint), stacked)
    result = aggregation.weighted_median(stacked, weights, midpoint=midpoint)
    assert_is(result, naive.weighted_median(rows, weights, midpoint), stacked)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "per_attacker", "spare"),
    [("trimmed_mean", 2, 1), ("krum", 2, 3), ("multi_krum", 2, 3), ("bulyan", 4, 3)],
)
@settings(max_examples=25)
@given(data=st.data())
def test_rules_that_count_workers_equal_their_naive_twins(rule, per_attacker, spare, data):
    stacked = data.draw(stacks(least=per_attacker + spare))
    f = data.draw(st.integers(1, (len(stacked) - spare) // per_attacker))
    assert_is(
        getattr(aggregation, rule)(stacked, f=f),
        getattr(naive, rule)(naive.exact(stacked), f),
        stacked,
    )


@pytest.mark.parametrize("seed", range(6))
def test_the_geometric_median_equals_its_naive_twin(seed):
    stacked, weights = noise(5 + seed, 3 + 4 * seed, seed=seed).double(), np.arange(2, 7 + seed)
    result = aggregation.geometric_median(stacked, weights=weights)
    assert result.tolist() == pytest.approx(naive.geometric_median(stacked, weights), abs=1e-5)


def test_the_geometric_median_leaves_an_update_that_it_starts_on():
    points = torch.tensor(
        [[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]]
    )  # the first is the coordinates' median
    assert aggregation.geometric_median(points).tolist() == pytest.approx(
        [(3 - 3**0.5) / 6] * 2, abs=1e-5
    )


@pytest.mark.parametrize("count", [*range(1, 12), 16])
def test_a_pruned_network_sorts_every_list_of_zeros_and_ones(count):
    rows = np.arange(2**count) >> np.arange(count)[:, None] & 1
    expected, first = np.sort(rows, axis=0), count // 4
    for low, high in kernels.sorting_network(count, first, count - first):
        rows[low], rows[high] = rows[low] & rows[high], rows[low] | rows[high]
    assert np.array_equal(rows[first : count - first], expected[first : count - first])


def test_known_values():
    opposed = column(-1, 1)
    assert aggregation.weighted_median(opposed, [1, 1]) == -1
    assert aggregation.weighted_median(opposed, [1, 1], midpoint=True) == 0
    assert aggregation.weighted_median(opposed, [2**60, 2**60 + 1]) == 1
    assert aggregation.weighted_median(opposed, torch.tensor([2**60, 2**60 + 1])) == 1
    assert aggregation.weighted_median(opposed, torch.tensor([0.25, 0.5])) == 1
    for order in itertools.permutations([(1, 25), (2, 24), (3, 38), (4, 11)]):
        values, weights = zip(*order, strict=True)
        assert aggregation.weighted_median(column(*values), weights) == 2
    assert aggregation.trimmed_mean(column(1, 2, 3, 4, 1e9), 0.2) == 3
    assert aggregation.krum(column(9, 11, 12, 13, 16), f=1) == 12
    assert aggregation.krum(column(0, 4, 8, 13, 15), f=1) == 13
    assert aggregation.geometric_median(torch.arange(1.0, 10).view(3, 3)).tolist() == [4, 5, 6]
    assert aggregation.median(column(2**62, 2**62 + 1, 2**62 + 2, dtype=torch.int64)) == 2**62 + 1


@pytest.mark.parametrize("rule", ROBUST)
@pytest.mark.parametrize("poison", [math.nan, math.inf, -math.inf, 1e30, -3e38])
@pytest.mark.parametrize("attacker", [0, 7])
def test_one_poisoned_worker_in_eight_leaves_the_result_among_the_rest(rule, poison, attacker):
    honest = 1 + noise(7, 100) / 100
    stacked = torch.cat([honest[:attacker], torch.full((1, 100), poison), honest[attacker:]])
    result = aggregate(buffer_of(stacked), rule, f=1 if rule == "bulyan" else None)["w"]
    margin = 0.01 if rule == "geometric_median" and math.isfinite(poison) else 0
    assert ((honest.amin(0) - margin <= result) & (result <= honest.amax(0) + margin)).all()


@pytest.mark.parametrize("rule", ROBUST)
def test_one_nan_anywhere_disowns_the_whole_update(rule, caplog):
    buffer = [{"a": row, "b": torch.zeros(2)} for row in noise(9, 5)]
    buffer[3]["b"][1] = math.nan
    result = aggregate(buffer, rule, f=1)
    assert torch.equal(result["a"], aggregate(buffer[:3] + buffer[4:], rule, f=1)["a"])
    assert "left out 1 of 9" in caplog.text


@pytest.mark.parametrize(("offset", "size"), [(0, 1), (1e4, 1), (0, 1e-30), (0, 1e25)])
def test_krum_is_right_at_any_scale_beside_a_huge_outlier(offset, size):
    stacked = torch.cat([offset + size * noise(10, 3_000), torch.full((1, 3_000), 1e30)])
    distances = torch.cdist(*[stacked.double()] * 2, compute_mode="donot_use_mm_for_euclid_dist")
    best = distances.square().sort().values[:, 1:8].sum(dim=1).argmin()
    assert torch.equal(aggregation.krum(stacked, f=2), stacked[best])


@pytest.mark.parametrize("rule", ["mean", "median", "trimmed_mean", "bulyan"])
@pytest.mark.parametrize("dtype", DTYPES[:4])
def test_the_largest_floats_do_not_overflow(rule, dtype):
    stacked = torch.full((11, 3), torch.finfo(dtype).max / 1.01, dtype=dtype)
    torch.testing.assert_close(aggregate(buffer_of(stacked), rule)["w"], stacked[0])


@pytest.mark.parametrize("rule", ["trimmed_mean", "multi_krum", "bulyan"])
def test_with_too_few_workers_a_robust_rule_warns_and_gives_the_median(rule):
    with pytest.warns(RobustnessWarning, match="using the median") as caught:
        assert aggregate(buffer_of(column(1, 2, 1e9)), rule)["w"] == 2
    assert caught[0].filename == __file__
    with pytest.warns(RobustnessWarning):
        assert getattr(aggregation, rule)(column(1, 2, 3, 4, 5, 6, 1e9), f=0) == 4


def test_a_default_f_is_not_lowered_to_what_the_rule_can_withstand():
    with pytest.raises(ValueError, match=r"withstand f = 2, and has 8: it can withstand f = 1"):
        aggregate(buffer_of(noise(8, 3)), "bulyan")


def test_dropping_non_finite_workers_does_not_use_up_the_trim():
    assert aggregation.trimmed_mean(column(1, 2, 3, 4, 5, 1e9, math.nan, math.nan)) == 3.5


@pytest.mark.parametrize("rule", RULES)
def test_a_zero_weight_leaves_a_worker_out(rule):
    stacked = noise(9, 6)
    result = aggregate(buffer_of(stacked), rule, weights=[0, *[3] * 8], f=1)["w"]
    assert torch.equal(result, aggregate(buffer_of(stacked[1:]), rule, f=1)["w"])


def test_a_rule_that_counts_workers_says_that_it_ignores_their_weights():
    with pytest.warns(RobustnessWarning, match="counts workers"):
        assert aggregation.trimmed_mean(column(1, 2, 3, 4, 5), weights=[1, 1, 1, 1, 99]) == 3


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("workers", [1, 11])
def test_a_models_state_keeps_its_form_and_the_inputs_are_untouched(rule, workers):
    def state(seed):
        return {
            "counter": torch.tensor(100 + seed),
            "mask": torch.tensor([True, seed == 0]),
            "conv": noise(4, 3, 2, 2, seed=seed)
            .to(memory_format=torch.channels_last)
            .requires_grad_(),
            "nothing": torch.empty(0, 3),
            **{str(dtype): noise(5, seed=seed).abs().to(dtype) for dtype in DTYPES},
        }

    buffer = [state(seed) for seed in range(workers)]
    result = aggregate(buffer, rule)
    assert list(result) == list(buffer[0])
    assert 100 <= result["counter"] < 100 + workers
    for name, tensor in result.items():
        assert (tensor.dtype, tensor.shape, tensor.requires_grad) == (
            buffer[0][name].dtype,
            buffer[0][name].shape,
            False,
        )
        assert workers > 1 or torch.equal(tensor, buffer[0][name])
        tensor.zero_()
    for seed, update in enumerate(buffer):
        assert all(torch.equal(update[name], tensor) for name, tensor in state(seed).items())


@pytest.mark.slow
@pytest.mark.parametrize("rule", RULES)
def test_neither_blocks_nor_strides_nor_kernels_change_the_result(rule, monkeypatch):
    """Without the kernels, it takes the path of plain torch operations that other devices take."""
    stacked = noise(11, 7, 5, 61)
    expected = aggregate(buffer_of(stacked), rule)["w"]
    strided = stacked.transpose(1, 3).contiguous().transpose(1, 3)
    monkeypatch.setattr(blocks, "_MIN_SPARE_BYTES", 1)
    monkeypatch.setattr(blocks, "_MAX_COLUMNS", 50)
    for layout in (stacked, strided):
        torch.testing.assert_close(aggregate(buffer_of(layout), rule)["w"], expected)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    monkeypatch.setattr(kernels, "mean_of_ranks", None)
    monkeypatch.setattr(kernels, "squared_distances", None)
    torch.testing.assert_close(aggregate(buffer_of(strided), rule)["w"], expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_gpu_agrees_with_the_cpu(rule, dtype):
    stacked = (10 * noise(11, 3_000)).abs().to(dtype)
    weights = [2**70 + n for n in range(11)] if rule == "weighted_median" else None
    result = aggregate(buffer_of(stacked.cuda()), rule, weights=weights)["w"]
    assert result.is_cuda
    torch.testing.assert_close(
        result.cpu(), aggregate(buffer_of(stacked), rule, weights=weights)["w"]
    )


ONE = {"w": torch.ones(2)}


@pytest.mark.parametrize(
    ("buffer", "options", "cause"),
    [
        ([], {}, "the buffer is empty"),
        ([ONE], {"rule": "medain"}, "unknown rule 'medain': choose from mean, median"),
        ([ONE, {}], {}, "worker 1 lacks the name 'w'"),
        ([ONE, ONE, ONE | {"x": ONE["w"]}], {}, "worker 2 has the name 'x'"),
        ([ONE, {"w": torch.ones(3)}], {}, "worker 1's 'w' has shape"),
        ([ONE, {"w": torch.ones(2).half()}], {}, "worker 1's 'w' has dtype"),
        ([ONE, {"w": torch.ones(2, device="meta")}], {}, "worker 1's 'w' has device"),
        ([ONE, {"w": [1, 1]}], {}, "worker 1's 'w' is not a dense tensor"),
        ([ONE, ONE["w"]], {}, "worker 1 sent a Tensor"),
        ([ONE, ONE], {"weights": [1]}, "1 weights for 2 workers"),
        ([ONE, ONE], {"weights": [1, -1]}, "worker 1's weight is negative"),
        ([ONE, ONE], {"weights": [1, math.nan]}, "worker 1's weight is nan"),
        ([ONE, ONE], {"weights": [1, "2"]}, "worker 1's weight is '2'"),
        ([ONE, ONE], {"weights": [0, 0]}, "every worker's weight is zero"),
        ([ONE, ONE], {"weights": torch.ones(2, 1)}, "1-D tensor"),
        ([ONE, ONE], {"trim_ratio": 0.5}, "trim_ratio"),
        ([ONE, ONE], {"f": -1}, "f must be a whole number"),
        ([ONE, ONE], {"f": 1}, "median needs 3 workers"),
        (
            [ONE] * 6,
            {"rule": "bulyan", "f": 1},
            "bulyan needs 7 workers to withstand f = 1, and has 6",
        ),
        ([{"w": torch.tensor(math.nan)}] * 3, {}, "every worker's update has a NaN"),
    ],
)
def test_bad_input_names_the_worker_and_the_cause(buffer, options, cause):
    with pytest.raises(ValueError, match=cause):
        aggregate(buffer, **{"rule": "median"} | options)
