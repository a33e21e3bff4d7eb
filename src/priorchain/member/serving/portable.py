"""A bank with all that is needed to use it, and its safetensors file.

    bank          int64 [elements, candidates], in micro-nats
    basis         uint8: the basis as the chain stores it
    schema        uint8: a priorchain.v1.Schema message
    definition    uint8: the schema in the bytes that the chain hashed
    proof         uint8: a GetProofResponse, which ties the schema and the bank to a header
    metadata      format, round, strength, bank_id, schema, base_model, revision, chain_id, header

For readers without Priorchain, the file of a logit schema repeats these in a plain form:

    logits[..., candidates] += strength * (hidden @ down.T + offset) @ bank / 1e6
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from google.protobuf.message import DecodeError
from safetensors import SafetensorError
from torch import Tensor

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.light import Header, Unverified
from priorchain.client import Client
from priorchain.client.anchors import Anchors, verified
from priorchain.client.evidence import Evidence
from priorchain.disk.files import SHARED, write_durably
from priorchain.member.kinds import kind_of
from priorchain.member.kinds.interface import Kind, LabellingKind, LanguageKind
from priorchain.member.models import pinning
from priorchain.member.serving.recovery import rounds_to_recover
from priorchain.priors import MICRO, Bank, Schema
from priorchain.priors.schema import CLASSIFIER, split_basis
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import sha256

FORMAT = "priorchain-bank/1"
_MOST_ROUNDS_BEHIND = 16  # that may close while a large basis is fetched


@dataclass(frozen=True)
class PortableBank:
    schema: Schema
    basis_data: bytes
    bank: Bank
    round: int
    strength: float = 1.0
    evidence: Evidence | None = field(default=None, repr=False, compare=False)
    is_verified: bool = field(default=False, compare=False)  # as it was fetched
    rounds_to_recover: int = field(default=0, compare=False)  # since members were forgotten

    def __post_init__(self) -> None:
        if not (math.isfinite(self.strength) and self.strength >= 0):
            cause = f"a strength must be a number, zero or more, and not {self.strength}"
            raise Rejected(Reason.BAD_ARGUMENT, cause)

    @classmethod
    def fetch(
        cls, client: Client, name: str, round: int | None = None, anchors: Anchors | None = None
    ) -> Self:
        """As of the close of a round; by default, the latest."""
        schema = client.schema(name)
        number = client.closed_rounds(name) if round is None else round
        unproven = cls(schema, client.basis(schema), client.bank(name, number), number)
        unproven = unproven.as_recovered_in(client)
        if client.trust:  # it has verified the schema and the bank by itself
            anchors = None
        return unproven.proven_by(client, anchors, is_latest=round is None)

    def as_recovered_in(self, client: Client) -> Self:
        if self.schema.basis_kind == CLASSIFIER:
            return self
        left = rounds_to_recover(client, self.schema.name, self.round)
        return replace(self, rounds_to_recover=left)

    def require_recovered(self) -> None:
        if self.rounds_to_recover:
            raise Rejected(
                Reason.OUT_OF_PHASE,
                f"members of {self.schema.name} were forgotten, and at round {self.round} its bank "
                f"must train for {self.rounds_to_recover} more rounds before it is served. "
                "`priorchain eval` shows how far it is",
            )

    def changed_to(self, kind: Kind, values: Tensor) -> Self:
        """One that no chain has agreed on, so it carries no proof."""
        bank = Bank((values.double() * MICRO).round().long().numpy())
        left = self.rounds_to_recover
        return type(self)(kind.schema, kind.basis_data, bank, self.round, rounds_to_recover=left)

    def proven_by(
        self, client: Client, anchors: Anchors | None, *, is_latest: bool = False
    ) -> Self:
        """With the node's evidence. That is verified if the home trusts anything."""
        trust = anchors.trust_for(client) if anchors else None
        proven = replace(self, evidence=client.evidence(self.schema.name, self.round))
        proven.signed_by()
        if not (anchors and trust and proven.evidence):
            return replace(proven, is_verified=False)
        if not is_latest:  # a closed round is never stale
            trust = replace(trust, max_age=math.inf)
        elif proven.evidence.proof.leaf.closed_rounds > self.round + _MOST_ROUNDS_BEHIND:
            raise Unverified(f"the answer is stale: round {self.round} is long past")
        anchors.keep(verified(client, trust, proven.evidence.proof.light_block))
        return replace(proven, is_verified=True)

    def signed_by(self) -> Header:
        """The header that its evidence leads to. It is not thereby one of the chain's."""
        assert self.evidence
        is_untouched = not (self.round or self.bank.values.any() or self.schema.origin)
        bank_id = None if is_untouched else self.bank.id
        return self.evidence.header_for(self.schema, self.round, bank_id)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            with safetensors.safe_open(path, "pt") as file:
                about = file.metadata() or {}
                if about.get("format") != FORMAT:
                    raise ValueError(f"its format is {about.get('format')!r}, not {FORMAT!r}")
                definition, basis, values = map(file.get_tensor, ("schema", "basis", "bank"))
                evidence = _evidence_in(file)
            schema = Schema.from_wire(wire.decode(pb.Schema, definition.numpy().tobytes()))
            bank, basis_data = Bank(values.numpy()), basis.numpy().tobytes()
            if values.shape != schema.shape or bank.id.hex() != about["bank_id"]:
                raise ValueError("its bank is damaged")
            if tuple(map(sha256, split_basis(basis_data))) != schema.basis_parts:
                raise ValueError("its basis is damaged")
            round, strength = int(about["round"]), float(about["strength"])
            loaded = cls(schema, basis_data, bank, round, strength, evidence)
        except (OSError, SafetensorError, KeyError, ValueError, TypeError, DecodeError) as error:
            raise Rejected(Reason.BAD_FILE, f"cannot read {path} as a bank: {error}") from error
        if evidence:
            loaded.signed_by()  # so an edited round is not passed on
        return loaded

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        write_durably(Path(path), self.encode(), overwrite=overwrite, mode=SHARED)

    def encode(self) -> bytes:
        tensors = {
            "bank": torch.from_numpy(self.bank.values),
            "basis": _as_tensor(self.basis_data),
            "schema": _as_tensor(wire.encode(self.schema.to_wire())),
        }
        if self.evidence:
            tensors["definition"] = _as_tensor(self.evidence.definition)
            tensors["proof"] = _as_tensor(wire.encode(self.evidence.proof))
        metadata = {**self.origin(), "format": FORMAT}
        return safetensors.torch.save(tensors | self.kind.plain_tensors(), metadata)

    def origin(self) -> dict[str, str]:
        """What every export records."""
        pin, header = pinning.recorded(self.basis_data), self.evidence and self.signed_by()
        found = {
            "format": "priorchain-origin/1",
            "base_model": self.schema.model_id,
            "revision": pin and pin.commit,
            "schema": self.schema.name,
            "round": self.round,
            "strength": float(self.strength),
            "bank_id": self.bank.id.hex(),
            "chain_id": header and header.chain_id,
            "header": header,
        }
        return {name: str(value) for name, value in found.items() if value is not None}

    @cached_property
    def kind(self) -> Kind:
        return kind_of(self.schema, self.basis_data)

    @property
    def language_kind(self) -> LanguageKind:
        if not isinstance(self.kind, LanguageKind):
            cause = f"{self.schema.name} is a classifier, and changes no language model"
            raise Rejected(Reason.BAD_ARGUMENT, f"{cause}: use `classify`")
        return self.kind

    @property
    def labelling_kind(self) -> LabellingKind:
        if not isinstance(self.kind, LabellingKind):
            raise Rejected(
                Reason.BAD_ARGUMENT, f"{self.schema.name} is no classifier: use `generate`"
            )
        return self.kind

    @property
    def basis(self) -> Any:
        return self.kind.basis

    @property
    def nats(self) -> Tensor:
        """The bank at its strength, as [elements, candidates]. An adapter's has no unit."""
        return torch.from_numpy(self.bank.values * (self.strength / MICRO)).float()


def _evidence_in(file: Any) -> Evidence | None:
    if "proof" not in file.keys():  # noqa: SIM118
        return None
    definition, proof = (
        file.get_tensor(name).numpy().tobytes() for name in ("definition", "proof")
    )
    return Evidence(definition, pb.GetProofResponse.FromString(proof))


def _as_tensor(data: bytes) -> Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)
