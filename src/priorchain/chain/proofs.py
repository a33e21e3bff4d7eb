"""What the state's Merkle tree says about a schema: each leaf's label and value."""

from priorchain import v1 as pb
from priorchain_ledger.hashing import digest, sha256, state_hash
from priorchain_ledger.merkle import proven_root


def bank_leaf(schema: str, leaf: pb.SchemaLeaf) -> tuple[str, bytes]:
    rounds = (leaf.closed_rounds, leaf.last_accepted_round)
    return f"bank/{schema}", digest("bank/1", leaf.schema_id, *rounds, leaf.bank_id)


def round_leaf(schema: str, number: int, record: bytes) -> tuple[str, bytes]:
    return f"round/{schema}/{number}", sha256(record)


def proven_state(leaf: tuple[str, bytes], path: pb.MerklePath, parts: pb.StateParts) -> bytes:
    """The state hash that a proof leads to. It holds if a trusted header has that hash."""
    root = proven_root(*leaf, path.position, path.siblings)
    return state_hash(
        parts.previous, parts.time_ms, parts.running_time_ms, parts.writes_digest, root
    )
