"""HTTP beside gRPC: serving an app on a thread, and the app that monitoring asks."""

import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import prometheus_client
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from priorchain.chain.documents import split_endpoint
from priorchain.client import Tls
from priorchain.consensus.engine import Engine
from priorchain_ledger import Fault

_MAX_CONNECTIONS = 256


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
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_graceful_shutdown=1,
        ssl_certfile=tls.certificate,
        ssl_keyfile=tls.key,
        ssl_ca_certs=str(tls.ca) if mutual else None,
        ssl_cert_reqs=ssl.CERT_REQUIRED if mutual else ssl.CERT_NONE,
    )
    config.load()
    server = uvicorn.Server(config)
    with _listener(endpoint) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()


def _listener(endpoint: str) -> socket.socket:
    host, port = split_endpoint(endpoint)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise Fault(f"cannot listen on {endpoint}: the address is in use or not local") from error
