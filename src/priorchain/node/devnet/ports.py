"""Finding loopback ports that will still be free when a node comes to listen."""

import secrets
import socket
from collections.abc import Collection

from priorchain.chain.file_model import split_endpoint

_HOST = "127.0.0.1"
# Below the ports that the system hands to outgoing connections, which could take a stopped node's
# port before it returns.
_PORTS = range(20_000, 32_000)


def free_endpoint(avoid: Collection[str] = ()) -> str:
    """No other call, in any process, gets the same one while its node starts."""
    while True:
        port = secrets.choice(_PORTS)
        if (endpoint := f"{_HOST}:{port}") not in avoid and _reserve(port):
            return endpoint


def is_free(endpoint: str) -> bool:
    try:
        socket.create_server(split_endpoint(endpoint)).close()
    except OSError:
        return False
    return True


def _reserve(port: int) -> bool:
    """Leave the port in TIME_WAIT. That bars a plain bind, but not a server's with SO_REUSEADDR."""
    with socket.socket() as listener:
        try:
            listener.bind((_HOST, port))
        except OSError:
            return False
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # both sides must have it
        listener.listen()
        with socket.create_connection((_HOST, port)):
            listener.accept()[0].close()  # the end that closes first is the one that waits
    return True
