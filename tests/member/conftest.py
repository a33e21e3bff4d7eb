import pytest
import torch
import transformers

import priorchain
from priorchain.member.kinds.logits import LogitsInfo
from priorchain.member.kinds.logits.basis import Basis
from priorchain.member.models.matching import weights_fingerprint
from priorchain.member.serving.portable import PortableBank
from priorchain.priors import Bank
from priorchain.priors.schema import split_basis
from priorchain_ledger.hashing import sha256
from tests.in_process import make_schema
from tests.member import checkpoints


@pytest.fixture
def tiny():
    """A model of a real architecture with random weights, and a strong random bank for it."""

    def make(family="llama", **sizes):
        torch.manual_seed(0)
        sizes = {"vocab_size": 96, "hidden_size": 16, "intermediate_size": 16} | sizes
        heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8}
        config = transformers.AutoConfig.for_model(
            family, num_hidden_layers=1, pad_token_id=0, eos_token_id=None, **heads, **sizes
        )
        network = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
        basis = Basis.fit(torch.randn(50, 16), 4, torch.randn(16), torch.zeros(0, 0))
        schema = make_schema(
            shape=(5, 30),
            candidates=tuple(range(3, 93, 3)),
            model_fingerprint=weights_fingerprint(network),
            basis_kind=LogitsInfo.basis_kind,
            basis_parts=tuple(map(sha256, split_basis(basis.encode()))),
        )
        values = torch.randint(-(10**6), 10**6, schema.shape).numpy()
        return network, PortableBank(schema, basis.encode(), Bank(values), round=3)

    return make


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return checkpoints.save(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def design(tiny_model):
    sample = checkpoints.pairs(range(1_000, 1_080))
    return priorchain.design_schema(
        sample, kind="adapter", model=tiny_model, rank=4, no_privacy=True
    )


@pytest.fixture(scope="session")
def private_design(tiny_model):
    sample = checkpoints.pairs(range(1_000, 1_080))
    return priorchain.design_schema(sample, kind="adapter", model=tiny_model, rank=4, epsilon=8)
