"""What a node's key has signed. It is kept apart from the ledger, which may be lost or replaced."""

from base64 import b64decode, b64encode
from typing import Literal, Self

from google.protobuf.message import DecodeError
from pydantic import Field, model_validator

from priorchain import v1 as pb
from priorchain.chain import headers, wire
from priorchain.chain.file_model import FileModel, PublicKey
from priorchain_ledger import Fault


class Signed(FileModel):
    version: Literal[1] = 1
    node_key: PublicKey
    chain_id: str | None = None  # until the node first starts
    height: int = Field(default=0, ge=0, lt=2**62)
    # The orderer's block at that height, in base 64. After a crash it commits this one.
    block: str | None = None

    @classmethod
    def of(cls, block: pb.Block) -> Self:
        return cls.model_construct(
            node_key=block.header.orderer,
            chain_id=block.header.chain_id,
            height=block.height,
            block=b64encode(wire.encode(block)).decode(),
        )

    def last_block(self) -> pb.Block | None:
        return None if self.block is None else pb.Block.FromString(b64decode(self.block))

    def require_continuable(self, height: int, what: str) -> None:
        """Refuse an orderer's ledger that ends at `height`, if going on would sign twice."""
        if height < self.height - (self.block is not None):
            raise Fault(
                f"this orderer has signed block {self.height}, and {what} ends at {height}: it "
                "would fork the chain. Sync from the follower that is furthest on, or "
                "restore a fresh backup of it"
            )

    @model_validator(mode="after")
    def _check_block(self) -> Self:
        try:
            block = self.last_block()
        except DecodeError as error:
            raise ValueError("its block does not decode") from error
        if block and not (block.height == self.height and headers.is_intact(block)):
            raise ValueError("its block is not the one that was signed")
        return self
