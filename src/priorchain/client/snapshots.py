"""Downloading a snapshot from a node. Only the headers are checked here, and not the state."""

import math
import time
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from priorchain import v1 as pb
from priorchain.chain.errors import Busy, Unavailable
from priorchain.chain.genesis import Genesis
from priorchain.chain.light import LightClient, Trust, Unverified, read_header
from priorchain.client.connection import RETRY_SECONDS
from priorchain.client.queries import Queries
from priorchain.v1.snapshot_service_pb2_grpc import SnapshotServiceStub

_MAKING_SECONDS = 3_600.0
_HEADER_SECONDS = 60.0  # an idle chain's blocks are 20 s apart
MAX_HEADERS_BACK = 100_000


class SnapshotSource(Queries):
    @cached_property
    def _snapshots(self) -> SnapshotServiceStub:
        channel: Any = self._nodes
        return SnapshotServiceStub(channel)

    def offer(self) -> pb.GetSnapshotResponse:
        """It waits while the node makes one."""
        give_up = time.monotonic() + _MAKING_SECONDS
        while True:
            try:
                return self._call(self._snapshots.GetSnapshot, pb.GetSnapshotRequest())
            except Busy:
                if time.monotonic() > give_up:
                    raise

    def chunks(self, offer: pb.GetSnapshotResponse, size: int) -> Iterator[bytes]:
        for offset in range(0, offer.size, size):
            request = pb.GetSnapshotChunkRequest(height=offer.height, offset=offset)
            data = self._call(self._snapshots.GetSnapshotChunk, request, patience=self.timeout).data
            if len(data) != (expected := min(size, offer.size - offset)):
                cause = f"its chunk at {offset} has {len(data)} bytes, not {expected}"
                raise Unverified(f"the snapshot is cut or padded: {cause}")
            yield data

    def verified_blocks(
        self, heights: range, trusted: tuple[int, bytes], genesis: Genesis
    ) -> list[pb.LightBlock]:
        """Signatures lead forwards from the trusted header, and hashes lead backwards."""
        top = max(heights[-1], trusted[0])
        if top - heights[0] > MAX_HEADERS_BACK:
            cause = f"over {MAX_HEADERS_BACK} blocks older than the trusted header {trusted[0]}"
            raise Unverified(f"the snapshot is of height {heights[0]}, {cause}")
        light = LightClient(Trust(trusted, math.inf, genesis), self.light_block)
        self.wait_for(top)
        blocks = [self.light_block(top)]
        if light.verify(blocks[0], time.time_ns() // 1_000_000).height != top:
            raise Unverified(f"asked for header {top}, the node sent another")
        for earlier in self.before(blocks[0], heights[0]):
            blocks = [earlier, *blocks][: len(heights)]
        return blocks

    def before(self, block: pb.LightBlock, lowest: int) -> Iterator[pb.LightBlock]:
        """Those that a verified block follows, from the newest down to a height."""
        for height in reversed(range(lowest, read_header(block).height)):
            earlier = self.light_block(height)
            if read_header(earlier).hash != _previous_hash(block):
                raise Unverified(f"header {height} is not the one that header {height + 1} follows")
            yield (block := earlier)

    def wait_for(self, height: int) -> None:
        give_up = time.monotonic() + _HEADER_SECONDS
        while self.status().height < height:
            if time.monotonic() > give_up:
                cause = f"has not reached block {height}, and a snapshot needs that header"
                raise Unavailable(f"the node at {self.endpoint} {cause}")
            time.sleep(RETRY_SECONDS)


def _previous_hash(block: pb.LightBlock) -> bytes:
    return block.embedded.header.previous or block.cometbft.header.last_block_id.hash
