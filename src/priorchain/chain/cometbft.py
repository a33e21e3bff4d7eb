"""How CometBFT hashes a header and a set of voters, and what each voter signs."""

import io
from collections.abc import Mapping, Sequence

from ed25519_zebra import ed_verify
from google.protobuf import proto, wrappers_pb2
from google.protobuf.message import Message

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.keys import node_id
from priorchain_ledger.hashing import sha256

_PRECOMMIT = 2


def voter(key: bytes, power: int) -> pb.CometVoter:
    return pb.CometVoter(key=pb.CometVoter.Key(ed25519=key), power=power)


def header_hash(header: pb.CometHeader) -> bytes:
    """A tree over the 14 fields. Each plain value is first wrapped in a message of its own."""
    wrappers = {
        str: wrappers_pb2.StringValue,
        int: wrappers_pb2.Int64Value,
        bytes: wrappers_pb2.BytesValue,
    }
    values = [getattr(header, field.name) for field in header.DESCRIPTOR.fields]
    messages = [v if isinstance(v, Message) else wrappers[type(v)](value=v) for v in values]
    return _tree_hash([wire.encode(message) for message in messages])


def in_order(voters: Mapping[bytes, int]) -> list[bytes]:
    return sorted(voters, key=lambda key: (-voters[key], node_id(key)))


def voters_hash(voters: Mapping[bytes, int]) -> bytes:
    return _tree_hash([wire.encode(voter(key, voters[key])) for key in in_order(voters)])


def signed_bytes(block: pb.CometLightBlock, precommit: pb.CometLightBlock.Precommit) -> bytes:
    vote = pb.CometVote(
        type=_PRECOMMIT,
        height=block.header.height,
        round=block.round,
        block_id=block.block_id,
        timestamp=precommit.timestamp,  # each voter signs its own clock
        chain_id=block.header.chain_id,
    )
    signed = io.BytesIO()
    proto.serialize_length_prefixed(vote, signed)
    return signed.getvalue()


def is_signed(block: pb.CometLightBlock, precommit: pb.CometLightBlock.Precommit) -> bool:
    """By ZIP 215, as CometBFT verifies it, which accepts some signatures that libsodium refuses.

    A voter could sign in such a way, and a light client that refused its vote would refuse a block.
    """
    return bool(ed_verify(precommit.signature, signed_bytes(block, precommit), precommit.node_key))


def _tree_hash(leaves: Sequence[bytes]) -> bytes:
    """RFC 6962: the left side takes the largest power of two below the count."""
    if len(leaves) <= 1:
        return sha256(b"".join(b"\x00" + leaf for leaf in leaves))
    split = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\x01" + _tree_hash(leaves[:split]) + _tree_hash(leaves[split:]))
