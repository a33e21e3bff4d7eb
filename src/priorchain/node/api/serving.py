"""A gRPC server with every service on it."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from priorchain.chain.wire import MAX_REQUEST_BYTES
from priorchain.node.api.blocks import BlockService
from priorchain.node.api.gate import Gate
from priorchain.node.api.limits import Quotas
from priorchain.node.api.proofs import ProofService
from priorchain.node.api.queries import QueryService
from priorchain.node.api.snapshots import SnapshotService
from priorchain.node.api.threads import prepare_for_many_threads
from priorchain.node.api.transactions import TransactionService
from priorchain.node.consensus.engine import Engine
from priorchain.node.consensus.snapshots import Snapshots
from priorchain.v1.block_service_pb2_grpc import add_BlockServiceServicer_to_server
from priorchain.v1.proof_service_pb2_grpc import add_ProofServiceServicer_to_server
from priorchain.v1.query_service_pb2_grpc import add_QueryServiceServicer_to_server
from priorchain.v1.snapshot_service_pb2_grpc import add_SnapshotServiceServicer_to_server
from priorchain.v1.transaction_service_pb2_grpc import add_TransactionServiceServicer_to_server
from priorchain_ledger import Fault

log = logging.getLogger(__name__)

_SERVICES = [
    f"priorchain.v1.{name}Service"
    for name in ("Transaction", "Query", "Block", "Proof", "Snapshot")
]
_REFUSALS_AT_ONCE = 256
_OPTIONS = [
    ("grpc.so_reuseport", 0),  # or two nodes could silently share a port
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    ("grpc.compression_enabled_algorithms_bitset", 1),  # none: a small request must stay small
    # Or a client could push a whole request on each stream before the gate has room to read it.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 16 * 1024),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    # So that a client that vanished, or that only connects, gives back what it holds.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.max_connection_idle_ms", 300_000),
]


@contextmanager
def serving(
    engine: Engine,
    snapshots: Snapshots,
    endpoint: str,
    quotas: Quotas,
    credentials: grpc.ServerCredentials | None,
) -> Iterator[None]:
    prepare_for_many_threads()
    # Each open call holds a thread, exempt or not. They start only as needed.
    threads = 2 * quotas.limits.open_calls + _REFUSALS_AT_ONCE
    server = grpc.server(
        ThreadPoolExecutor(threads),
        interceptors=[Gate(quotas)],
        options=[*_OPTIONS, ("grpc.max_allowed_incoming_connections", 2 * threads)],
        maximum_concurrent_rpcs=threads,
    )
    add_TransactionServiceServicer_to_server(TransactionService(engine), server)
    add_QueryServiceServicer_to_server(QueryService(engine), server)
    add_BlockServiceServicer_to_server(BlockService(engine), server)
    add_ProofServiceServicer_to_server(ProofService(engine), server)
    add_SnapshotServiceServicer_to_server(SnapshotService(snapshots), server)
    healthy = health.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(healthy, server)
    threading.Thread(target=_report_health, args=(engine, healthy), daemon=True).start()
    reflection.enable_server_reflection(
        [*_SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    try:
        if credentials:
            server.add_secure_port(endpoint, credentials)
        else:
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
    """An engine can stall with its process alive, so health is the engine's own word."""
    states = health_pb2.HealthCheckResponse
    last_kind = ""
    while not engine.stopping.is_set():
        problem = engine.problem()
        for service in ("", *_SERVICES):
            healthy.set(service, states.NOT_SERVING if problem else states.SERVING)
        kind = problem.partition(":")[0]
        if problem and kind != last_kind:
            log.warning("unhealthy", extra={"cause": problem, "height": engine.height})
        elif last_kind and not problem:
            log.info("healthy", extra={"height": engine.height})
        last_kind = kind
        engine.stopping.wait(0.5)
