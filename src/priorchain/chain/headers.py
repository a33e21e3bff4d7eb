"""The embedded engine's signed headers. Header H + 1 vouches for the state after block H."""

from priorchain import v1 as pb
from priorchain.chain.keys import Key, verifies
from priorchain_ledger import Fault
from priorchain_ledger.hashing import digest


def header_hash(block: pb.Block) -> bytes:
    header = block.header
    links = (header.previous, header.contents, header.state_hash)
    return digest("header/1", header.chain_id, header.orderer, block.height, block.time_ms, *links)


def is_signed(block: pb.Block) -> bool:
    """By the orderer that the header itself names."""
    return verifies(block.header.orderer, block.header.signature, header_hash(block))


def sign_block(
    block: pb.Block, key: Key, *, chain_id: str, previous: bytes, state_hash: bytes
) -> None:
    header = block.header
    header.chain_id, header.orderer = chain_id, key.public
    header.previous, header.contents, header.state_hash = previous, _contents(block), state_hash
    header.signature = key.sign(header_hash(block))


def encoded_size(chain_id: str, height: int) -> int:
    """Of a header. Only the first differs from the others, since nothing comes before it."""
    word = bytes(32)
    hashes = {"previous": word if height > 1 else b"", "contents": word, "state_hash": word}
    return pb.SignedHeader(chain_id=chain_id, orderer=word, signature=2 * word, **hashes).ByteSize()


def is_intact(block: pb.Block) -> bool:
    return is_signed(block) and block.header.contents == _contents(block)


def verify_block(
    block: pb.Block, orderer: bytes, *, chain_id: str, previous: bytes, state_hash: bytes
) -> None:
    """Raise unless the orderer signed this block, on top of the given header and state."""
    if cause := flaw(block, orderer, chain_id=chain_id, previous=previous, state_hash=state_hash):
        raise Fault(f"block {block.height} does not verify: {cause}")


def flaw(
    block: pb.Block, orderer: bytes, *, chain_id: str, previous: bytes, state_hash: bytes
) -> str:
    """Why the block does not verify, or nothing."""
    header = block.header
    if (header.chain_id, header.orderer) != (chain_id, orderer) or not is_signed(block):
        return "the orderer did not sign it"
    if block.evidence:
        # Only the orderer signs, so evidence could only be its word against another node's stake.
        return "it carries evidence, which this engine cannot check"
    if block.signers:
        return "it names signers, which this engine has none of"
    if header.contents != _contents(block):
        return "its contents are not those that were signed"
    if header.previous != previous:
        return "it does not follow this node's last block"
    if header.state_hash != state_hash:
        return f"it builds on state {header.state_hash.hex()}, not on {state_hash.hex()}"
    return ""


def _contents(block: pb.Block) -> bytes:
    return digest("contents/1", *block.transactions)
