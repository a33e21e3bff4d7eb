import numpy as np
import pytest

from priorchain.corpus import Pair
from priorchain.model import stream
from priorchain.model.adapter.design import design_schema
from priorchain.model.language_model import LanguageModel
from priorchain.model.pinning import pinned
from priorchain.model.portable import PortableBank
from priorchain.priors import Bank
from tests.model import checkpoints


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
