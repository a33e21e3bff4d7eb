import numpy as np
import pytest

from priorchain.member.batches import stream
from priorchain.member.corpus import Pair
from priorchain.member.kinds.adapter.design import design_schema
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.models.pinning import pinned
from priorchain.member.serving.portable import PortableBank
from priorchain.priors import Bank
from tests.member import checkpoints


@pytest.fixture
def adapt(tmp_path):
    """A tiny model of a real architecture, its examples, and a strong random adapter for it."""

    def make(family="llama", **config):
        model = LanguageModel(checkpoints.save(tmp_path / family, family, config=config))
        pairs = [
            Pair(f"Why is boiler {number} cold?", f" light {number % 3}") for number in range(60)
        ]
        examples = list(stream.examples_of(model, pairs))
        schema, basis = design_schema(model, "tiny", examples, rank=4)
        values = np.random.default_rng(0).integers(-(10**6), 10**6, schema.shape)
        return (
            model,
            examples,
            PortableBank(*pinned(schema, basis.encode(), model), Bank(values), 3),
        )

    return make
