"""HTTP beside gRPC: serving an app on a thread, and the app that monitoring asks."""

import socket
import ssl
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import prometheus_client
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from priorchain.chain.file_model import split_endpoint
from priorchain.client import Tls
from priorchain.node.consensus.engine import Engine
from priorchain_ledger import Fault, Reason, Rejected

MAX_CONNECTIONS = 256


def monitoring(engine: Engine) -> Starlette:
    def metrics(request: Request) -> Response:
        text = prometheus_client.generate_latest()
        return Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)

    def health(request: Request) -> Response:
        problem = engine.problem()
        return JSONResponse({"height": engine.height, "problem": problem}, 503 if problem else 200)

    return Starlette(routes=[Route("/metrics", metrics), Route("/health", health)])


@contextmanager
def serving(app: Starlette, endpoint: str, tls: Tls, *, mutual: bool) -> Iterator[None]:
    """Over HTTPS if `tls` has a certificate."""
    config = uvicorn.Config(
        app,
        loop="asyncio",
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        proxy_headers=False,
        limit_concurrency=2 * MAX_CONNECTIONS,
        backlog=MAX_CONNECTIONS // 2,
        timeout_graceful_shutdown=1,
        ssl_certfile=tls.certificate,
        ssl_keyfile=tls.key,
        ssl_ca_certs=str(tls.ca) if mutual else None,
        ssl_cert_reqs=ssl.CERT_REQUIRED if mutual else ssl.CERT_NONE,
    )
    try:
        config.load()
    except ssl.SSLError as error:
        cause = f"OpenSSL cannot read {tls.certificate}, its key or the ca as PEM ({error})"
        raise Rejected(Reason.BAD_FILE, cause) from error
    server = uvicorn.Server(config)
    with _listen(endpoint) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()


class _Listener(socket.socket):
    """It drops its oldest connection to make room. Idle ones could else use up the node's files."""

    _accepted: Sequence[socket.socket] = ()

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        accepted = [*(old for old in self._accepted if old.fileno() >= 0), connection]
        for oldest in accepted[:-MAX_CONNECTIONS]:
            with suppress(OSError):
                oldest.shutdown(socket.SHUT_RDWR)
        self._accepted = accepted[-MAX_CONNECTIONS:]
        return connection, address


def _listen(endpoint: str) -> socket.socket:
    host, port = split_endpoint(endpoint)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return _Listener(fileno=socket.create_server((host, port), family=family).detach())
    except OSError as error:
        raise Fault(f"cannot listen on {endpoint}: the address is in use or not local") from error
