"""Check that an accelerator gives the CPU's results, and measure an agent's speed on it.

It needs no data: the records are the demo's made-up tickets. It exits with 1 if a check fails.
"""

import argparse
import sys

import torch

from bench.adapters import speed
from bench.quality.corpora import DISTILGPT2
from priorchain.member.batches import stream
from priorchain.member.kinds.adapter import AdapterDesign
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.kind import AdapterKind
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.models.options import Precision
from priorchain.member.progress import logged
from priorchain.simulation import tickets
from priorchain.simulation.records import corpus_of

# The least cosine with the CPU's gradient in float32. Validators' checks need 0.6.
LEAST_COSINE = {Precision.FLOAT32: 0.9999, Precision.BFLOAT16: 0.99, Precision.NF4: 0.8}


def measured(kind, model, records):
    """The gradient of the mean loss, and the sum of the gradients that a private agent clips."""
    values = 0.01 * torch.randn(kind.schema.shape, generator=torch.Generator().manual_seed(0))
    examples = list(stream.examples_of(model, records))
    with AdaptedModel(model, kind.basis) as adapted:
        _, whole = adapted.gradient(list(adapted.pack(examples)), values)
        return whole.flatten(), sum(adapted.each_gradient(examples, values))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--model", default=DISTILGPT2)
    parser.add_argument("--dtype", nargs="+", type=Precision, default=list(LEAST_COSINE))
    options = parser.parse_args()
    reference = LanguageModel(options.model, precision=Precision.FLOAT32)
    records = tickets.deal(members=3, validators=0, seed=0).members[0]
    kind = AdapterKind.design(reference, "bench", corpus_of(records), AdapterDesign(), logged)
    expected, has_failed = measured(kind, reference, records), False
    for precision in options.dtype:
        model = LanguageModel(options.model, options.device, precision=precision)
        pairs = zip(measured(kind, model, records), expected, strict=True)
        cosine = min(float(torch.cosine_similarity(*pair, dim=0)) for pair in pairs)
        agrees = (
            cosine >= LEAST_COSINE.get(precision, 0.99)
            and model.fingerprint == reference.fingerprint
        )
        has_failed |= not agrees
        verdict = "agrees" if agrees else "DIFFERS"
        print(f"{model.device}, {precision}: {verdict} with the CPU, at a cosine of {cosine:.5f}")
        if model.device.type != "cpu" and precision != Precision.NF4:
            for name, ratio in speed.training(kind, model, records).items():
                print(f"  {name}: {ratio:.2f}")
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
