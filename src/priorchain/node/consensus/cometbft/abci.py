"""ABCI's socket protocol: length-prefixed requests on several connections, answered in order."""

import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import Any

from google.protobuf import proto
from google.protobuf.message import DecodeError

from priorchain import v1 as pb

Answer = Callable[[pb.AbciRequest], pb.AbciResponse]
MAX_FRAME_BYTES = 32 * 2**20  # over twice the largest block, with its votes and evidence
_FLUSHED = pb.AbciResponse(flush=pb.AbciEmpty())


@contextmanager
def listening(path: Path, answer: Answer) -> Iterator[None]:
    class Connection(socketserver.StreamRequestHandler):
        wbufsize = 64 * 1024

        def handle(self) -> None:
            converse(self.rfile, self.wfile, answer)

        def finish(self) -> None:
            with suppress(OSError):
                super().finish()

    with socketserver.ThreadingUnixStreamServer(str(path), Connection) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class _Bounded:
    """protobuf asks for as many bytes as a frame claims, and Python would set them all aside."""

    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream = stream

    def read(self, size: int) -> bytes:
        if size > MAX_FRAME_BYTES:
            raise ValueError(f"a frame claims {size} bytes")
        return self._stream.read(size)


def converse(requests: BufferedIOBase, responses: BufferedIOBase, answer: Answer) -> None:
    """Until the stream ends or breaks. CometBFT sends a flush whenever it waits for replies."""
    frames: Any = _Bounded(requests)
    with suppress(OSError, ValueError, DecodeError):
        while (request := proto.parse_length_prefixed(pb.AbciRequest, frames)) is not None:
            is_flush = request.HasField("flush")
            response = _FLUSHED if is_flush else answer(request)
            proto.serialize_length_prefixed(response, responses)  # type: ignore[arg-type]
            if is_flush or response.HasField("exception"):
                responses.flush()
