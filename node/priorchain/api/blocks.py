"""BlockService."""

from collections.abc import Iterator

from grpc import ServicerContext

from priorchain import v1 as pb
from priorchain.api.streams import follow
from priorchain.consensus.engine import Engine
from priorchain.v1.block_service_pb2_grpc import BlockServiceServicer
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.records import Head, StoredBlock


class BlockService(BlockServiceServicer):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def GetBlock(
        self, request: pb.GetBlockRequest, context: ServicerContext
    ) -> pb.GetBlockResponse:
        with self._engine.store.snapshot() as ledger:
            if request.height > (height := ledger.head().height):
                cause = f"there is no block {request.height}: this node is at height {height}"
                raise Rejected(Reason.NOT_FOUND, cause)
            (head,) = ledger.scan(Head, request.height)
            (stored,) = ledger.scan(StoredBlock, request.height)
        block = pb.Block.FromString(stored.data) if request.height else None
        return pb.GetBlockResponse(block=block, state_hash=head.state_hash)

    def WatchBlocks(
        self, request: pb.WatchBlocksRequest, context: ServicerContext
    ) -> Iterator[pb.WatchBlocksResponse]:
        for stored in follow(self._engine, context, StoredBlock, after=request.after):
            yield pb.WatchBlocksResponse(block=pb.Block.FromString(stored.data))
