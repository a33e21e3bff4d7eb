import pytest
import torch

from priorchain.member.kinds.adapter.basis import Basis
from priorchain.member.kinds.adapter.optimiser import FIRST_STEP, Optimiser
from priorchain.priors.layout import Layer, Layout


def optimiser(rank):
    """Of one layer, which fills a bank of one row."""
    layer = Layer(name="up", inputs=8, outputs=1_024 // rank)
    layout = Layout(model_type="any", is_conv1d=False, rank=rank, layers=(layer,))
    return Optimiser(Basis(layout, {}), FIRST_STEP)


def test_each_round_counts_for_seven_tenths_of_the_next_however_large_its_gradient():
    steps = optimiser(rank=1)  # one row, which orthogonalising only scales
    gradients = 5 * torch.eye(1_024)[:3, None] * torch.tensor([1_000, 1, 0.001])[:, None, None]
    *_, direction = (steps.direction(gradient) for gradient in gradients)
    assert (direction[0, :3] / -direction[0, 2].abs()).tolist() == pytest.approx([0.49, 0.7, 1])
    assert not direction[0, 3:].any()


def test_one_strong_feature_does_not_set_every_rows_signs():
    chance = torch.Generator().manual_seed(0)
    gradient = 10 * torch.randn(256, generator=chance) + torch.randn(4, 256, generator=chance)
    assert torch.corrcoef(gradient).min() > 0.98

    direction = optimiser(rank=4).direction(gradient.view(1, 1_024)).view(4, 256)
    # A layer's update is the nearest matrix with orthogonal rows, U·Vᵀ, with a mean square of 1.
    left, _, right = torch.linalg.svd(-gradient, full_matrices=False)
    assert torch.allclose(direction, 16 * left @ right, atol=0.15)
    assert (direction @ direction.T / 256 - torch.eye(4)).abs().max() < 0.1
