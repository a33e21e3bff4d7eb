import pytest
import torch
from transformers import LlamaConfig

from priorchain.member.models.options import Precision
from priorchain.member.models.placement import Placement


@pytest.mark.parametrize(
    ("has_amx", "stored", "width", "asked", "expected"),
    [
        (True, "bfloat16", 1_024, None, torch.bfloat16),
        (False, "bfloat16", 1_024, None, torch.float32),
        (True, "float32", 1_024, None, torch.float32),
        (True, "bfloat16", 576, None, torch.float32),
        (True, "bfloat16", 1_024, Precision.FLOAT32, torch.float32),
    ],
)
def test_a_cpu_takes_bfloat16_where_it_is_faster_and_rounds_no_weight(
    monkeypatch, has_amx, stored, width, asked, expected
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": has_amx})
    config = LlamaConfig(hidden_size=width, dtype=stored)
    assert Placement.of("cpu", asked).dtype_for(config) == expected
