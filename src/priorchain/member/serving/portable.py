"""A bank with all that is needed to use it, and its safetensors file.

    bank          int64 [elements, candidates], in micro-nats
    basis         uint8: the basis as the chain stores it
    schema        uint8: a priorchain.v1.Schema message
    metadata      format, round, strength, bank_id, schema, base_model and revision

For readers without Priorchain, the file of a logit schema repeats these in a plain form:

    logits[..., candidates] += strength * (hidden @ down.T + offset) @ bank / 1e6
"""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.client import Client
from priorchain.disk.files import SHARED, write_durably
from priorchain.member.kinds import kind_of
from priorchain.member.kinds.interface import Kind
from priorchain.member.models import pinning
from priorchain.priors import MICRO, Bank, Schema
from priorchain.priors.schema import split_basis
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import sha256

FORMAT = "priorchain-bank/1"


@dataclass(frozen=True)
class PortableBank:
    schema: Schema
    basis_data: bytes
    bank: Bank
    round: int
    strength: float = 1.0

    def __post_init__(self) -> None:
        if not (math.isfinite(self.strength) and self.strength >= 0):
            cause = f"a strength must be a number, zero or more, and not {self.strength}"
            raise Rejected(Reason.BAD_ARGUMENT, cause)

    @classmethod
    def fetch(cls, client: Client, name: str, round: int | None = None) -> Self:
        """As of the close of a round; by default, the latest."""
        schema = client.schema(name)
        number = client.closed_rounds(name) if round is None else round
        return cls(schema, client.basis(schema), client.bank(name, number), number)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            with safetensors.safe_open(path, "pt") as file:
                about = file.metadata() or {}
                if about.get("format") != FORMAT:
                    raise ValueError(f"its format is {about.get('format')!r}, not {FORMAT!r}")
                definition, basis, values = map(file.get_tensor, ("schema", "basis", "bank"))
            schema = Schema.from_wire(wire.decode(pb.Schema, definition.numpy().tobytes()))
            bank, basis_data = Bank(values.numpy()), basis.numpy().tobytes()
            if values.shape != schema.shape or bank.id.hex() != about["bank_id"]:
                raise ValueError("its bank is damaged")
            if tuple(map(sha256, split_basis(basis_data))) != schema.basis_parts:
                raise ValueError("its basis is damaged")
            return cls(schema, basis_data, bank, int(about["round"]), float(about["strength"]))
        except (OSError, SafetensorError, KeyError, ValueError, Rejected) as error:
            raise Rejected(Reason.BAD_FILE, f"cannot read {path} as a bank: {error}") from error

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        tensors = {
            "bank": torch.from_numpy(self.bank.values),
            "basis": _as_tensor(self.basis_data),
            "schema": _as_tensor(wire.encode(self.schema.to_wire())),
        }
        metadata = {**self.origin(), "format": FORMAT}
        data = safetensors.torch.save(tensors | self.kind.plain_tensors(), metadata)
        write_durably(Path(path), data, overwrite=overwrite, mode=SHARED)

    def origin(self) -> dict[str, str]:
        """What every export records."""
        pin = pinning.recorded(self.basis_data)
        found = {
            "format": "priorchain-origin/1",
            "base_model": self.schema.model_id,
            "revision": pin and pin.commit,
            "schema": self.schema.name,
            "round": self.round,
            "strength": self.strength,
            "bank_id": self.bank.id.hex(),
        }
        return {name: str(value) for name, value in found.items() if value is not None}

    @cached_property
    def kind(self) -> Kind:
        return kind_of(self.schema, self.basis_data)

    @property
    def basis(self) -> Any:
        return self.kind.basis

    @property
    def nats(self) -> Tensor:
        """The bank at its strength, as [elements, candidates]. An adapter's has no unit."""
        return torch.from_numpy(self.bank.values * (self.strength / MICRO)).float()


def _as_tensor(data: bytes) -> Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)
