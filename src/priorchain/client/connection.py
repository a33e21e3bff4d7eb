"""Calling a node, with retries, and another node if that one fails."""

import time
from collections.abc import Sequence
from typing import Any, Self, TypeVar

import grpc

from priorchain.chain.errors import Unavailable
from priorchain.client.errors import translate
from priorchain.client.failover import Nodes
from priorchain.client.tls import Tls
from priorchain.v1.block_service_pb2_grpc import BlockServiceStub
from priorchain.v1.proof_service_pb2_grpc import ProofServiceStub
from priorchain.v1.query_service_pb2_grpc import QueryServiceStub
from priorchain.v1.transaction_service_pb2_grpc import TransactionServiceStub
from priorchain_ledger import PriorchainError

Request = TypeVar("Request")
Response = TypeVar("Response")

RETRY_SECONDS = 0.1


class Connection:
    _title = "the node"

    def __init__(
        self,
        endpoint: str | Sequence[str],
        *,
        tls: Tls | None = None,
        timeout: float = 30.0,
        patience: float = 2.0,
    ) -> None:
        """`timeout` bounds a call, and `patience` the retries while no node can be reached."""
        self.timeout, self.patience = timeout, patience
        self._nodes = Nodes([endpoint] if isinstance(endpoint, str) else endpoint, tls)
        channel: Any = self._nodes
        self._queries = QueryServiceStub(channel)
        self._transactions = TransactionServiceStub(channel)
        self._blocks = BlockServiceStub(channel)
        self._proofs = ProofServiceStub(channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def endpoint(self) -> str:
        """The node in use."""
        return self._nodes.endpoints[self._nodes.current]

    def close(self) -> None:
        self._nodes.close()

    def _call(
        self,
        method: "grpc.UnaryUnaryMultiCallable[Request, Response]",
        request: Request,
        *,
        patience: float | None = None,
    ) -> Response:
        """Every method of the API is idempotent, so any may be retried, on any node."""
        give_up, failures = time.monotonic() + (patience or self.patience), 0
        while True:
            node = self._nodes.choose()
            try:
                return method(request, timeout=self.timeout)
            except grpc.RpcError as error:
                failure, failures = self._failure(error, node), failures + 1
            if not isinstance(failure, Unavailable):
                raise failure
            if failures % len(self._nodes.endpoints) == 0:  # each has had its try
                if time.monotonic() >= give_up:
                    raise failure
                time.sleep(RETRY_SECONDS)

    def _failure(self, error: grpc.RpcError, node: int) -> PriorchainError:
        """What to raise. If the node is to blame, later calls go to the next one."""
        failure = translate(error, f"{self._title} at {self._nodes.endpoints[node]}")
        if isinstance(failure, Unavailable):
            self._nodes.leave(node)
        return failure
