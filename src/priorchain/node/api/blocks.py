"""BlockService."""

from collections.abc import Callable, Iterator
from functools import partial

from grpc import ServicerContext

from priorchain import v1 as pb
from priorchain.node.api.streams import each_commit
from priorchain.node.consensus.engine import Engine
from priorchain.v1.block_service_pb2_grpc import BlockServiceServicer
from priorchain_ledger import Reason, Rejected, history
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
            history.require_height(ledger, request.height, f"block {request.height}")
            if (head := ledger.get(Head, request.height)) is None:  # a snapshot has no head 0
                raise history.pruned(ledger, "the state hash of the genesis")
            (stored,) = ledger.scan(StoredBlock, request.height)
        response = pb.GetBlockResponse(state_hash=head.state_hash)
        if request.height:
            response.block.MergeFromString(stored.data)
        return response

    def WatchBlocks(  # type: ignore[override]
        self, request: pb.WatchBlocksRequest, context: ServicerContext
    ) -> Iterator[Callable[[], pb.WatchBlocksResponse]]:
        """The gate reads each block when it has room for it."""
        height = request.after
        for _ in each_commit(self._engine, context):
            while height < self._engine.height:
                height += 1
                yield partial(self._watched, height)

    def Greet(self, request: pb.GreetRequest, context: ServicerContext) -> pb.GreetResponse:
        self._engine.hear(request)
        return pb.GreetResponse(node_keys=sorted(self._engine.present() or ()))

    def _watched(self, height: int) -> pb.WatchBlocksResponse:
        with self._engine.store.snapshot() as ledger:
            history.require_height(ledger, height, f"block {height}")
            (stored,) = ledger.scan(StoredBlock, height)
        response = pb.WatchBlocksResponse()
        response.block.MergeFromString(stored.data)
        return response
