"""Reaching a node from another loopback address, which a gRPC client cannot choose. Linux only."""

import socket
import threading
from contextlib import suppress

from priorchain.chain.file_model import split_endpoint


def relay(source: str, endpoint: str) -> str:
    """An endpoint whose connections arrive at `endpoint` from `source`, until the process ends."""
    listener = socket.create_server(("127.0.0.1", 0))

    def accept() -> None:
        while True:
            near, _ = listener.accept()
            with suppress(OSError):
                far = socket.create_connection(split_endpoint(endpoint), source_address=(source, 0))
                for pair in [(near, far), (far, near)]:
                    threading.Thread(target=_copy, args=pair, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return f"127.0.0.1:{listener.getsockname()[1]}"


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(2**18):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
