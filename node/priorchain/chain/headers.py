"""The embedded engine's signed headers. Header H + 1 vouches for the state after block H."""

from priorchain import v1 as pb
from priorchain.chain.keys import Key, verifies
from priorchain_ledger import Fault
from priorchain_ledger.hashing import digest


def header_hash(chain_id: str, block: pb.Block) -> bytes:
    header = block.header
    links = (header.previous, header.contents, header.state_hash)
    return digest("header/1", chain_id, block.height, block.time_ms, *links)


def sign_block(
    block: pb.Block, key: Key, *, chain_id: str, previous: bytes, state_hash: bytes
) -> None:
    header = pb.SignedHeader(previous=previous, contents=_contents(block), state_hash=state_hash)
    block.header.CopyFrom(header)
    block.header.signature = key.sign(header_hash(chain_id, block))


def verify_block(
    block: pb.Block, orderer: bytes, *, chain_id: str, previous: bytes, state_hash: bytes
) -> None:
    """Raise unless the orderer signed this block, on top of the given header and state."""
    header = block.header
    if not verifies(orderer, header.signature, header_hash(chain_id, block)):
        cause = "the orderer did not sign it"
    elif block.evidence:
        # Only the orderer signs, so evidence could only be its word against another node's stake.
        cause = "it carries evidence, which this engine cannot check"
    elif header.contents != _contents(block):
        cause = "its contents are not those that were signed"
    elif header.previous != previous:
        cause = "it does not follow this node's last block"
    elif header.state_hash != state_hash:
        cause = f"it builds on state {header.state_hash.hex()}, not on {state_hash.hex()}"
    else:
        return
    raise Fault(f"block {block.height} does not verify: {cause}")


def _contents(block: pb.Block) -> bytes:
    return digest("contents/1", *block.transactions)
