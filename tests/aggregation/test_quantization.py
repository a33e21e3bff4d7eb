import pytest
import torch

from priorchain.aggregation import dequantize, quantize


def test_signs_outside_the_dead_zone_share_their_mean_size():
    tensor = torch.tensor([[0.5, -1.5, 0.25, 0.0], [0.1, -0.25, 0.0, 0.0], [100.0, 0.0, 0.0, 0.0]])
    prior = quantize(tensor, dead_zone=0.25)
    assert prior.scales.tolist() == [1_000_000, 0, 8_000_000]
    assert dequantize(prior).tolist() == [[1, -1, 0, 0], [0, 0, 0, 0], [8, 0, 0, 0]]
    assert quantize(dequantize(prior).bfloat16().requires_grad_()) == prior


@pytest.mark.parametrize(
    ("tensor", "dead_zone", "cause"),
    [
        (torch.tensor([[float("nan")]]), 0, "NaN"),
        (torch.ones(3), 0, "elements, candidates"),
        (torch.ones(1, 1), -1, "dead_zone"),
    ],
)
def test_bad_input_is_named(tensor, dead_zone, cause):
    with pytest.raises(ValueError, match=cause):
        quantize(tensor, dead_zone)
