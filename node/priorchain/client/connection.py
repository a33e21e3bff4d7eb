"""The channel to a node: retries, and gRPC statuses turned back into exceptions."""

import time
from typing import Any, Self, TypeVar

import grpc

from priorchain.chain.wire import MAX_RESPONSE_BYTES, REASON_METADATA
from priorchain.v1.block_service_pb2_grpc import BlockServiceStub
from priorchain.v1.proof_service_pb2_grpc import ProofServiceStub
from priorchain.v1.query_service_pb2_grpc import QueryServiceStub
from priorchain.v1.transaction_service_pb2_grpc import TransactionServiceStub
from priorchain_ledger import PriorchainError, Reason, Rejected

Request = TypeVar("Request")
Response = TypeVar("Response")

RETRY_SECONDS = 0.1
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_RESPONSE_BYTES),
    # gRPC would back off for up to two minutes, long after a node has restarted.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),
    # So that a stream from a node that vanished ends, instead of waiting for ever.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]


class Unavailable(PriorchainError):
    """The node could not be reached, or did not answer in time."""

    code = "UNAVAILABLE"


class Connection:
    _title = "the node"

    def __init__(self, endpoint: str, *, timeout: float = 30.0, patience: float = 2.0) -> None:
        """`timeout` bounds a call, and `patience` the retries while the node is unreachable."""
        self.endpoint, self.timeout, self.patience = endpoint, timeout, patience
        self._channel = grpc.insecure_channel(endpoint, _OPTIONS)
        self._queries = QueryServiceStub(self._channel)
        self._transactions = TransactionServiceStub(self._channel)
        self._blocks = BlockServiceStub(self._channel)
        self._proofs = ProofServiceStub(self._channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def _call(
        self,
        method: "grpc.UnaryUnaryMultiCallable[Request, Response]",
        request: Request,
        *,
        patience: float | None = None,
    ) -> Response:
        """Every method of the API is idempotent, so any may be retried."""
        give_up = time.monotonic() + (patience or self.patience)
        while True:
            try:
                return method(request, timeout=self.timeout)
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.UNAVAILABLE or time.monotonic() >= give_up:
                    raise self._translate(error) from None
            time.sleep(RETRY_SECONDS)

    def _translate(self, error: grpc.RpcError) -> PriorchainError:
        code, details = error.code(), error.details() or ""
        metadata: Any = error.trailing_metadata() or ()
        reason = dict(metadata).get(REASON_METADATA, "")
        if reason in Reason.__members__:
            return Rejected(Reason(reason), details)
        if code == grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" in details:
            return Rejected(Reason.TOO_LARGE, f"the message is too large: {details}")
        if code == grpc.StatusCode.DEADLINE_EXCEEDED:
            return Unavailable(f"{self._title} at {self.endpoint} did not answer in time")
        if reason == Unavailable.code:
            return Unavailable(details)
        if code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
            return Unavailable(f"cannot reach {self._title} at {self.endpoint}")
        return PriorchainError(f"the node at {self.endpoint} answered {code.name}: {details}")
