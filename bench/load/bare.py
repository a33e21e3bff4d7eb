"""A grpcio server, in a process of its own, that answers one method with fixed bytes."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc

from priorchain.node.devnet.ports import free_endpoint


@contextmanager
def bare_server(service: str, method: str, response: bytes) -> Iterator[str]:
    endpoint, spawn = free_endpoint(), multiprocessing.get_context("spawn")
    process = spawn.Process(target=_serve, args=(endpoint, service, method, response))
    process.start()
    try:
        yield endpoint
    finally:
        process.kill()


def _serve(endpoint: str, service: str, method: str, response: bytes) -> None:
    server = grpc.server(ThreadPoolExecutor(16))
    handler = grpc.unary_unary_rpc_method_handler(lambda request, context: response)
    server.add_registered_method_handlers(service, {method: handler})
    server.add_insecure_port(endpoint)
    server.start()
    server.wait_for_termination()
