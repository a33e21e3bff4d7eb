"""A prior that was made by some other method, from a tensor or a file."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from priorchain.aggregation import quantize
from priorchain.priors import Prior, Schema
from priorchain_ledger import Reason, Rejected


def prior_from(source: Tensor | str | Path, schema: Schema, dead_zone: float = 0.0) -> Prior:
    """From nats to add to the bank: [elements, candidates], or [candidates] for a logit bias."""
    tensor = source if isinstance(source, Tensor) else _load(Path(source))
    name = "the tensor" if isinstance(source, Tensor) else source
    if tensor.shape == schema.shape[1:] and schema.has_token_columns:
        tensor = torch.nn.functional.pad(tensor[None], (0, 0, 0, schema.elements - 1))
    try:
        if tensor.shape != schema.shape:
            other = list(schema.shape[1:]) if schema.has_token_columns else "a PEFT folder"
            wanted = f"{list(schema.shape)} or {other}"
            raise ValueError(f"its shape is {list(tensor.shape)}, and {schema.name} takes {wanted}")
        prior = quantize(tensor.to_dense().double(), dead_zone)
        if prior.is_empty:
            raise ValueError(f"no value is larger than {max(dead_zone, 1e-6)} nats")
    except ValueError as error:
        raise Rejected(Reason.BAD_ARGUMENT, f"{name} is no prior: {error}") from error
    return prior


def read_tensors(path: Path) -> Any:
    try:
        if path.suffix.lower() in (".pt", ".pth"):
            return torch.load(path, map_location="cpu", weights_only=True)
        return safetensors.torch.load_file(path)
    except Exception as error:  # a file that is no pickle can raise nearly anything
        cause = str(error).partition("\n")[0].partition(". ")[0] or "it ends early"
        raise Rejected(Reason.BAD_FILE, f"cannot read {path} as a tensor: {cause}") from error


def _load(path: Path) -> Tensor:
    found = read_tensors(path)
    if isinstance(found, dict):
        found = next(iter(found.values())) if len(found) == 1 else found.get("prior")
    if not isinstance(found, Tensor):
        raise Rejected(Reason.BAD_FILE, f"{path} must hold one tensor, or one named 'prior'")
    return found
