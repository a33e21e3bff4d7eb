"""A bank in the forms that other programs take: a PEFT adapter, and a map of logit biases."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from priorchain.disk.files import SHARED, write_durably
from priorchain.model.attachment import rescales_logits
from priorchain.model.logits.reading import Reading
from priorchain.model.portable import PortableBank
from priorchain.priors import Schema
from priorchain_ledger import Reason, Rejected

MAX_BIAS = 100.0  # the limit of OpenAI's API
_FITTING_STEPS = 30


def save_adapter(bank: PortableBank, model: Any, folder: Path, *, overwrite: bool = False) -> None:
    """A LoRA on the output layer: A gives the features, and B is the bank."""
    if rescales_logits(model):
        cause = "it rescales its logits after the output layer, where no adapter can reach"
        raise Rejected(Reason.BAD_ARGUMENT, f"{bank.schema.model_id} takes no PEFT export: {cause}")
    head = model.get_output_embeddings()
    (name,) = (name for name, module in model.named_modules() if module is head)
    down, offset = bank.basis.affine()
    up = torch.zeros(head.out_features, bank.schema.elements)
    up[list(bank.schema.candidates)] = bank.nats.T
    weights = {"lora_A.weight": down, "lora_B.weight": up, "lora_B.bias": up @ offset}
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": bank.schema.model_id,
        "target_modules": [name],
        "r": len(down),
        "lora_alpha": len(down),  # a scaling of 1
        "lora_bias": True,
    }
    files = {
        "adapter_model.safetensors": safetensors.torch.save(
            {f"base_model.model.{name}.{part}": tensor for part, tensor in weights.items()}
        ),
        "adapter_config.json": json.dumps(config, indent=2).encode(),
    }
    for file, data in files.items():
        write_durably(folder / file, data, overwrite=overwrite, mode=SHARED)


def logit_bias(bank: PortableBank, text: Reading, limit: int) -> dict[int, float]:
    """The fixed biases, on at most `limit` tokens, that best imitate the bank on a text.

    The best biases give each token the same total probability as the bank does. The bank's mean
    shift would not: it moves a token most where the token was unlikely anyway.
    """
    moved = text.shifted(bank.nats)
    wanted, base = moved.log_mass(), text.log_mass()
    divergence = (wanted.exp() * (wanted - base - 1) + base.exp())[:-1] * bank.nats.any(dim=0)
    columns = divergence.topk(min(limit, int((divergence > 0).sum()))).indices.sort().values
    log_probs, target = text.narrowed(columns).log_probs, moved.narrowed(columns).log_mass()
    biases = torch.zeros(len(target))
    for _ in range(_FITTING_STEPS):  # iterative scaling
        biases += target - (log_probs + biases).log_softmax(dim=1).logsumexp(dim=0)
    biases = (biases[:-1] - biases[-1]).clamp(-MAX_BIAS, MAX_BIAS)  # all other tokens stay at 0
    pairs = zip(columns.tolist(), biases.tolist(), strict=True)
    return {bank.schema.candidates[column]: round(bias, 3) for column, bias in pairs}


def as_bank(biases: dict[int, float], schema: Schema) -> Tensor:
    """The same biases as a bank[elements, candidates]: the constant element alone."""
    bank = torch.zeros(schema.shape)
    bank[0] = torch.tensor([biases.get(token, 0.0) for token in schema.candidates])
    return bank
