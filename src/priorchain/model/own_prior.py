"""A prior that was made by some other method, from a tensor or a file."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from priorchain.aggregation import quantize
from priorchain.member.kinds.adapter.kind import AdapterKind
from priorchain.member.serving.exports import PEFT_PREFIX, PEFT_WEIGHTS
from priorchain.member.serving.portable import PortableBank
from priorchain.priors import Prior, Schema
from priorchain_ledger import Reason, Rejected


def prior_from(source: Tensor | str | Path, schema: Schema, dead_zone: float = 0.0) -> Prior:
    """From nats to add to the bank: [elements, candidates], or [candidates] for a logit bias."""
    tensor = source if isinstance(source, Tensor) else _load(Path(source))
    name = "the tensor" if isinstance(source, Tensor) else source
    if tensor.shape == schema.shape[1:] and not schema.is_adapter:
        tensor = torch.nn.functional.pad(tensor[None], (0, 0, 0, schema.elements - 1))
    try:
        if tensor.shape != schema.shape:
            other = "a PEFT folder" if schema.is_adapter else list(schema.shape[1:])
            wanted = f"{list(schema.shape)} or {other}"
            raise ValueError(f"its shape is {list(tensor.shape)}, and {schema.name} takes {wanted}")
        prior = quantize(tensor.to_dense().double(), dead_zone)
        if prior.is_empty:
            raise ValueError(f"no value is larger than {max(dead_zone, 1e-6)} nats")
    except ValueError as error:
        raise Rejected(Reason.BAD_ARGUMENT, f"{name} is no prior: {error}") from error
    return prior


def step_to_adapter(folder: Path, bank: PortableBank) -> Tensor:
    """What to add to the bank to reach a PEFT export of it whose `lora_B` was trained further."""
    if not isinstance(bank.kind, AdapterKind):
        raise Rejected(
            Reason.BAD_FILE, f"{folder} is a folder, and {bank.schema.name} takes a file"
        )
    basis, file, values = bank.kind.basis, folder / PEFT_WEIGHTS, bank.nats
    weights = _read(file)
    for name, up in basis.up(values).items():
        a, b = (weights.get(f"{PEFT_PREFIX}{name}.lora_{half}.weight") for half in "AB")
        if b is None or b.T.shape != up.shape or a is None or a.shape != basis.down[name].shape:
            raise Rejected(Reason.BAD_FILE, f"{file} has no LoRA of the schema's shape on {name}")
        if not a.equal(basis.down[name].to(a.dtype)):
            advice = "start from `priorchain export --format peft`, and freeze every lora_A"
            raise Rejected(Reason.BAD_FILE, f"{file} has another lora_A on {name}: {advice}")
        up.copy_(b.T)
    return values - bank.nats


def _read(path: Path) -> Any:
    try:
        if path.suffix.lower() in (".pt", ".pth"):
            return torch.load(path, map_location="cpu", weights_only=True)
        return safetensors.torch.load_file(path)
    except Exception as error:  # a file that is no pickle can raise nearly anything
        cause = str(error).partition("\n")[0].partition(". ")[0] or "it ends early"
        raise Rejected(Reason.BAD_FILE, f"cannot read {path} as a tensor: {cause}") from error


def _load(path: Path) -> Tensor:
    found = _read(path)
    if isinstance(found, dict):
        found = next(iter(found.values())) if len(found) == 1 else found.get("prior")
    if not isinstance(found, Tensor):
        raise Rejected(Reason.BAD_FILE, f"{path} must hold one tensor, or one named 'prior'")
    return found
