"""What the state's Merkle tree says about a schema: each leaf's label and value."""

from priorchain_ledger.hashing import digest, sha256


def bank_leaf(
    schema: str, *, schema_id: bytes, closed_rounds: int, last_accepted: int, bank_id: bytes
) -> tuple[str, bytes]:
    return f"bank/{schema}", digest("bank/1", schema_id, closed_rounds, last_accepted, bank_id)


def round_leaf(schema: str, number: int, record: bytes) -> tuple[str, bytes]:
    return f"round/{schema}/{number}", sha256(record)
