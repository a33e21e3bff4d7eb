"""What ties a schema and one round's bank to a signed header. It can be kept, and checked again."""

from dataclasses import dataclass

from priorchain import v1 as pb
from priorchain.chain import proofs
from priorchain.chain.light import Header, Unverified, read_header
from priorchain.priors import Schema
from priorchain_ledger.hashing import sha256


@dataclass(frozen=True)
class Evidence:
    definition: bytes  # of the schema, as the chain hashed it
    proof: pb.GetProofResponse

    def header_for(self, schema: Schema, round: int, bank_id: bytes | None) -> Header:
        """The header that signs exactly these. Whether to trust it is for the caller to decide.

        An empty bank that no round has touched has no id on the chain: give None for one.
        """
        header = read_header(self.proof.light_block)
        check_proof(self.proof, schema.name, round, header)
        if sha256(self.definition) != self.proof.leaf.schema_id:
            raise Unverified(f"header {header.height} signs another schema {schema.name}")
        definition = pb.Schema.FromString(self.definition)
        if Schema.from_wire(definition) != schema:
            raise Unverified(f"the schema is not the {schema.name} that the chain has")
        agreed = pb.Round.FromString(self.proof.record) if round else definition.origin
        if (agreed.bank_id or None) != bank_id:
            raise Unverified(f"the bank is not the one that {schema.name} had after round {round}")
        return header


def check_proof(proof: pb.GetProofResponse, schema: str, round: int, header: Header) -> None:
    claims = [(proofs.bank_leaf(schema, proof.leaf), proof.leaf_path)]
    if round:
        claims.append((proofs.round_leaf(schema, round, proof.record), proof.record_path))
    for leaf, path in claims:
        if proofs.proven_state(leaf, path, proof.state) != header.state_hash:
            raise Unverified(f"{leaf[0]} is not in the state that header {header.height} signs")
