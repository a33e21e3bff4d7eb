"""What every call passes through: its client's limits, its metrics and its status."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import unquote

import grpc
from google.protobuf.message import DecodeError
from prometheus_client import Counter, Gauge, Histogram

from priorchain import v1 as pb
from priorchain.api.limits import Caller, Quotas
from priorchain.api.statuses import abort
from priorchain.chain.transactions import is_one_turn
from priorchain_ledger import PriorchainError, Reason, Rejected

# A stream of blocks can hold megabytes for a reader that has stopped, so it counts as more calls.
_WEIGHTS = {"WatchBlocks": 16}
_GENERAL, _SENDING = "general", "sending"
_CALLS = Counter("priorchain_calls", "gRPC calls, by OK or their reason.", ["method", "result"])
_SECONDS = Histogram("priorchain_call_seconds", "Time to answer, streams aside.", ["method"])
_OPEN = Gauge("priorchain_open_calls", "Calls and streams that count towards the limit.")


class Gate(grpc.ServerInterceptor):
    def __init__(self, quotas: Quotas) -> None:
        self._quotas = quotas
        self._handlers: dict[str, Any] = {}
        _OPEN.set_function(lambda: quotas.open_calls)

    def intercept_service(self, continuation: Callable[..., Any], handler_call_details: Any) -> Any:
        path = handler_call_details.method
        if path not in self._handlers and (handler := continuation(handler_call_details)):
            self._handlers[path] = _Method(path.rpartition("/")[2], handler, self._quotas).handler()
        return self._handlers.get(path)


class _Method:
    """Each is served as if its requests were a stream, which is the same on the wire.

    Otherwise gRPC would give a thread to a client that never sends its request, and would read
    the request, before we could count the call.
    """

    def __init__(self, name: str, inner: Any, quotas: Quotas) -> None:
        self._name, self._inner, self._quotas = name, inner, quotas
        self._succeeded = _CALLS.labels(name, "OK")

    def handler(self) -> Any:
        if self._inner.response_streaming:
            return grpc.stream_stream_rpc_method_handler(self._stream)
        return grpc.stream_unary_rpc_method_handler(self._answer)

    def _answer(self, received: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        with self._call(context) as caller, _SECONDS.labels(self._name).time():
            size, request = self._first(received)
            purse, start = _purse(request), time.thread_time()
            self._quotas.admit(caller, purse)
            try:
                answer = self._inner.unary_unary(request, context)
                response: bytes = (
                    answer if isinstance(answer, bytes) else answer.SerializeToString()
                )
                size += len(response)
                return response
            finally:
                self._quotas.charge_work(caller, purse, time.thread_time() - start, size)

    def _stream(self, received: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        with self._call(context) as caller:
            self._quotas.admit(caller, _GENERAL)
            if self._inner.request_streaming:
                responses = self._inner.stream_stream(map(self._decode, received), context)
            else:
                responses = self._inner.unary_stream(self._first(received)[1], context)
            before = time.thread_time()
            for response in map(self._inner.response_serializer, responses):
                now = time.thread_time()
                self._quotas.charge_work(caller, _GENERAL, now - before, len(response))
                before = now
                yield response
                # Past its rate a stream is slowed, since a refusal would only be met by a new one.
                time.sleep(self._quotas.wait(caller, _GENERAL))

    @contextmanager
    def _call(self, context: grpc.ServicerContext) -> Iterator[Caller]:
        host = unquote(context.peer()).partition(":")[2].rpartition(":")[0].strip("[]")
        caller, weight = self._quotas.caller(host), _WEIGHTS.get(self._name, 1)
        try:
            self._quotas.open(caller, weight)
            # Only when the call ends, since a client can be slow to take its answer.
            close = partial(self._quotas.close, caller, weight)
            if not context.add_callback(close):
                close()
            yield caller
        except PriorchainError as error:
            _CALLS.labels(self._name, error.code).inc()
            abort(context, error)
        self._succeeded.inc()

    def _first(self, received: Iterator[bytes]) -> tuple[int, Any]:
        if (data := next(received, None)) is None:
            raise Rejected(Reason.UNDECODABLE, "the call has no request")
        return len(data), self._decode(data)

    def _decode(self, data: bytes) -> Any:
        try:
            return self._inner.request_deserializer(data)
        except DecodeError as error:
            cause = f"the bytes are not a request for {self._name}"
            raise Rejected(Reason.UNDECODABLE, cause) from error


def _purse(request: object) -> str:
    """Ordinary transactions are paid for apart, so a flood from one's own address stops no turn."""
    if isinstance(request, pb.SendTransactionRequest):
        return _GENERAL if is_one_turn([request.transaction]) else _SENDING
    if isinstance(request, pb.SendTransactionsRequest):
        return _GENERAL if is_one_turn(request.transactions) else _SENDING
    return _GENERAL
