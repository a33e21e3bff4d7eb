"""Whether a model is the one that a schema was made with."""

import hashlib
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from priorchain.priors import Schema
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import digest

AT_ONCE = 2**22  # numbers


def weights_fingerprint(network: torch.nn.Module) -> bytes:
    # Quantised and offloaded weights have no values to read. Leaving them out is a difference too.
    plain = (p.data for p in network.parameters() if type(p.data) is Tensor and not p.is_meta)
    return fingerprint_of(map(in_parts, plain))


def in_parts(tensor: Tensor) -> tuple[Tensor, ...]:
    return tuple(tensor.reshape(-1).split(AT_ONCE))


def fingerprint_of(weights: Iterable[Iterable[Tensor]]) -> bytes:
    """Of each tensor's values, in parts. Names and order change between library versions."""
    return digest("model/1", *sorted(map(_hash_in_float32, weights)))


def _hash_in_float32(parts: Iterable[Tensor]) -> bytes:
    whole = hashlib.sha256()
    for part in parts:
        whole.update(part.to("cpu", torch.float32).contiguous().numpy().data)
    return whole.digest()


def tokenizer_fingerprint(tokenizer: Any) -> bytes:
    entries = sorted((index, token) for token, index in tokenizer.get_vocab().items())
    return digest("tokenizer/1", *(part for entry in entries for part in entry))


def check_weights(name: str, fingerprint: bytes, schema: Schema) -> None:
    _check_same(name, "weights", fingerprint, schema.model_fingerprint, schema)


def check_tokenizer(name: str, fingerprint: bytes, schema: Schema) -> None:
    _check_same(name, "tokenizer", fingerprint, schema.tokenizer_fingerprint, schema)


def _check_same(name: str, what: str, found: bytes, wanted: bytes, schema: Schema) -> None:
    if found != wanted:
        raise Rejected(
            Reason.MODEL_MISMATCH,
            f"{name} does not have the {what} of {schema.model_id}, which schema {schema.name} "
            f"was made with: its fingerprint is {found.hex():.16}, not {wanted.hex():.16}",
        )
