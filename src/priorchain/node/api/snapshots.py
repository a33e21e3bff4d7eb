"""SnapshotService."""

from grpc import ServicerContext as Context

from priorchain import v1 as pb
from priorchain.node.consensus.snapshots import Snapshots
from priorchain.v1.snapshot_service_pb2_grpc import SnapshotServiceServicer


class SnapshotService(SnapshotServiceServicer):
    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots = snapshots

    def GetSnapshot(
        self, request: pb.GetSnapshotRequest, context: Context
    ) -> pb.GetSnapshotResponse:
        return self._snapshots.offer()

    def GetSnapshotChunk(
        self, request: pb.GetSnapshotChunkRequest, context: Context
    ) -> pb.GetSnapshotChunkResponse:
        data = self._snapshots.chunk(request.height, request.offset)
        return pb.GetSnapshotChunkResponse(data=data)
