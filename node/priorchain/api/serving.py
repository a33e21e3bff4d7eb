"""A gRPC server with every service on it."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from priorchain.api.blocks import BlockService
from priorchain.api.proofs import ProofService
from priorchain.api.queries import QueryService
from priorchain.api.statuses import StatusInterceptor
from priorchain.api.transactions import TransactionService
from priorchain.consensus.engine import Engine
from priorchain.v1.block_service_pb2_grpc import add_BlockServiceServicer_to_server
from priorchain.v1.proof_service_pb2_grpc import add_ProofServiceServicer_to_server
from priorchain.v1.query_service_pb2_grpc import add_QueryServiceServicer_to_server
from priorchain.v1.transaction_service_pb2_grpc import add_TransactionServiceServicer_to_server
from priorchain_ledger import Fault

# Each stream and each wait for a receipt holds a thread. They start only as needed.
MAX_CALLS = 1_024
_SERVICES = [f"priorchain.v1.{name}Service" for name in ("Transaction", "Query", "Block", "Proof")]
_OPTIONS = [
    ("grpc.so_reuseport", 0),  # or two nodes could silently share a port
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
]


@contextmanager
def serving(engine: Engine, endpoint: str) -> Iterator[None]:
    server = grpc.server(
        ThreadPoolExecutor(MAX_CALLS),
        interceptors=[StatusInterceptor()],
        options=_OPTIONS,
        maximum_concurrent_rpcs=MAX_CALLS,
    )
    add_TransactionServiceServicer_to_server(TransactionService(engine), server)
    add_QueryServiceServicer_to_server(QueryService(engine), server)
    add_BlockServiceServicer_to_server(BlockService(engine), server)
    add_ProofServiceServicer_to_server(ProofService(engine), server)
    healthy = health.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(healthy, server)
    threading.Thread(target=_report_health, args=(engine, healthy), daemon=True).start()
    reflection.enable_server_reflection(
        [*_SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    try:
        server.add_insecure_port(endpoint)
    except RuntimeError as error:
        raise Fault(f"cannot listen on {endpoint}: the address is in use or not local") from error
    server.start()
    try:
        yield
    finally:
        healthy.enter_graceful_shutdown()
        server.stop(grace=1.0).wait()


def _report_health(engine: Engine, healthy: health.HealthServicer) -> None:
    """An engine can stall with its process alive, so health follows the height."""
    states = health_pb2.HealthCheckResponse
    while not engine.stopping.is_set():
        for service in ("", *_SERVICES):
            healthy.set(service, states.NOT_SERVING if engine.problem() else states.SERVING)
        engine.stopping.wait(0.5)
