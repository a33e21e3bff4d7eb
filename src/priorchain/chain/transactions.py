"""Building, signing and verifying transactions and seals."""

import secrets
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from google.protobuf.message import DecodeError

from priorchain import v1 as pb
from priorchain.chain import dialects, wire
from priorchain.chain.dialects import Dialect
from priorchain.chain.keys import Key, verifies
from priorchain_ledger import Address, Reason, Rejected
from priorchain_ledger.hashing import digest, sha256

MAX_TRANSACTION_BYTES = 516 * 1024  # the largest prior, and its envelope
MAX_BATCH = 256  # transactions in one call
SALT_BYTES = 16
MAX_LIFETIME_MS = 3_600_000  # how far ahead an expiry may be


class Verified(NamedTuple):
    """A transaction that decodes, is for this chain, and carries its signer's signature."""

    raw: bytes
    id: bytes
    nonce: int
    account: Address
    signer: Address
    public_key: bytes
    dialect: Dialect  # the newest that reads its body; the version in force may have another
    expires: int

    @property
    def body(self) -> bytes:
        return pb.Transaction.FromString(self.raw).body

    @property
    def action(self) -> pb.Action:
        """Decoded each time: kept, a queued one would hold up to 20 times its bytes again."""
        if self.dialect is dialects.THIRD:
            return _action_in(self.raw)
        return self.dialect.decode(pb.Body, self.body).action


def is_turn(action: pb.Action) -> bool:
    """Whether it is a seat's act in a round. Only these have deadlines."""
    return action.WhichOneof("kind") in ("seal", "open", "pass_round")


def new_salt() -> bytes:
    return secrets.token_bytes(SALT_BYTES)


def build_body(
    key: Key, action: pb.Action, salt: bytes, account: str | None = None, *, expires: int = 0
) -> bytes:
    """Name the `account` if the key is an operating key. Protocol 1 refuses an expiry."""
    body = pb.Body(account=account or key.address, signer=key.public, salt=salt, action=action)
    body.expires_at_ms = expires
    return wire.encode(body)


def transaction_id(body: bytes) -> bytes:
    """The nonce is left out, so a node that talks a client into signing again gains nothing."""
    return sha256(body)


def sign(key: Key, chain_id: str, nonce: int, body: bytes) -> bytes:
    signature = key.sign(_signed_digest(chain_id, nonce, body))
    return wire.encode(
        pb.Transaction(chain_id=chain_id, nonce=nonce, body=body, signature=signature)
    )


def verify(raw: bytes, chain_id: str) -> Verified:
    envelope = _decode_envelope(raw)
    if envelope.chain_id != chain_id:
        cause = f"the transaction is for chain {envelope.chain_id!r:.80}, and this is {chain_id!r}"
        raise Rejected(Reason.WRONG_CHAIN, cause)
    signed, nonce = envelope.body, envelope.nonce
    dialect, body, expires = _decode_body(signed)
    key, named = body.signer, body.account
    if not verifies(key, envelope.signature, _signed_digest(chain_id, nonce, signed)):
        raise Rejected(Reason.BAD_SIGNATURE, "the signature does not match the signer's key")
    signer = Address.of(key)
    account = signer if named == signer else Address.parse(named)
    return Verified(raw, transaction_id(signed), nonce, account, signer, key, dialect, expires)


def verify_each(raws: Iterable[bytes], chain_id: str) -> dict[bytes, Verified | Rejected]:
    results: dict[bytes, Verified | Rejected] = {}
    for raw in raws:
        try:
            results[raw] = verify(raw, chain_id)
        except Rejected as refusal:
            # A fresh one, since its traceback would keep the decoded message alive.
            results[raw] = Rejected(refusal.reason, str(refusal))
    return results


def is_one_turn(raws: Sequence[bytes]) -> bool:
    """Whether a call says that it holds a turn and nothing else. Nothing is checked."""
    try:
        return len(raws) == 1 and is_turn(_action_in(raws[0]))
    except DecodeError:
        return False


def seal_digest(chain_id: str, author: Address, opening: pb.Open) -> bytes:
    """It names the author and the turn, so a copied seal can never be opened."""
    turn = (opening.schema, opening.round, opening.phase)
    return digest("seal/1", chain_id, *turn, author, opening.salt, opening.content)


def node_consent(chain_id: str, owner: Address) -> bytes:
    """What a node's key signs, so that nobody can register a key that is not theirs."""
    return digest("node/1", chain_id, owner)


def _decode_body(signed: bytes) -> tuple[Dialect, pb.Body, int]:
    """A queued transaction can outlive a version, so it is verified for whichever reads it."""
    try:
        body = dialects.THIRD.decode(pb.Body, signed)
    except Rejected:
        return dialects.FIRST, dialects.FIRST.decode(pb.Body, signed), 0
    return dialects.THIRD, body, body.expires_at_ms


def _action_in(raw: bytes) -> pb.Action:
    return pb.Body.FromString(pb.Transaction.FromString(raw).body).action


def _signed_digest(chain_id: str, nonce: int, body: bytes) -> bytes:
    return digest("transaction/1", chain_id, nonce, body)


def _decode_envelope(raw: bytes) -> pb.Transaction:
    if len(raw) > MAX_TRANSACTION_BYTES:
        cause = f"the transaction takes {len(raw)} bytes; the limit is {MAX_TRANSACTION_BYTES}"
        raise Rejected(Reason.TOO_LARGE, cause)
    envelope = wire.decode(pb.Transaction, raw)
    if not envelope.body:
        raise Rejected(Reason.UNDECODABLE, "the transaction has no body")
    # The envelope is unsigned and fees go by size: a relay must not be able to pad it.
    if wire.encode(envelope) != raw:
        raise Rejected(Reason.UNDECODABLE, "the transaction's envelope is not encoded canonically")
    return envelope
