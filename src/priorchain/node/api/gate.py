"""What every call passes through: its client's limits, its metrics and its status."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, cast
from urllib.parse import unquote

import grpc
from google.protobuf.message import DecodeError
from prometheus_client import Counter, Gauge, Histogram

from priorchain import v1 as pb
from priorchain.chain.errors import Busy, Unavailable
from priorchain.chain.transactions import is_one_turn
from priorchain.node.api.limits import Caller, Quotas
from priorchain.node.api.resources import SENDING, Resources
from priorchain.node.api.statuses import abort
from priorchain_ledger import PriorchainError, Reason, Rejected

WEIGHTS = {"WatchBlocks": 16}  # every block is read and sent for each, so it counts as more calls
_MAX_QUERY_BYTES = 16 * 1024
_GENERAL, _SENDING = "general", "sending"  # a client's rate buckets
_CALLS = Counter("priorchain_calls", "gRPC calls, by OK or their reason.", ["method", "result"])
_SECONDS = Histogram("priorchain_call_seconds", "Time to answer, streams aside.", ["method"])
_OPEN = Gauge("priorchain_open_calls", "Calls and streams that count towards the limit.")


class Gate(grpc.ServerInterceptor):
    def __init__(self, quotas: Quotas) -> None:
        self._quotas, self._resources = quotas, Resources(quotas.limits.wait_seconds)
        self._handlers: dict[str, Any] = {}
        _OPEN.set_function(lambda: quotas.open_calls)

    def intercept_service(self, continuation: Callable[..., Any], handler_call_details: Any) -> Any:
        path = handler_call_details.method
        if path not in self._handlers and (handler := continuation(handler_call_details)):
            method = _Method(path.rpartition("/")[2], handler, self._quotas, self._resources)
            self._handlers[path] = method.handler()
        return self._handlers.get(path)


class _Method:
    """Each is served as if its requests were a stream, which is the same on the wire.

    Otherwise gRPC would give a thread to a client that never sends its request, and would read
    the request, before we could count the call.
    """

    def __init__(self, name: str, inner: Any, quotas: Quotas, resources: Resources) -> None:
        self._name, self._inner, self._quotas, self._resources = name, inner, quotas, resources
        self._succeeded = _CALLS.labels(name, "OK")

    def handler(self) -> Any:
        if not self._inner.response_streaming:
            return grpc.stream_unary_rpc_method_handler(self._unary)
        # gRPC then hands us a function that sends. Given a generator, it would keep each message
        # until the next one came.
        stream: Any = partial(self._stream)
        stream.experimental_non_blocking = True
        return grpc.stream_stream_rpc_method_handler(stream)

    def _unary(self, received: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        with (
            self._call(context) as (caller, until_sent),
            _SECONDS.labels(self._name).time(),
            ExitStack() as receiving,
        ):
            note_size = receiving.enter_context(self._resources.receiving(self._name, caller))
            start = time.thread_time()
            size, request = self._first(received, note_size)
            bucket = _bucket(request)
            # Turns wait in no queue that would bound their memory, so they keep their place.
            if self._name not in SENDING or bucket == _SENDING:
                receiving.close()
            self._quotas.admit(caller, bucket)
            try:
                work = partial(
                    self._work, partial(self._inner.unary_unary, request, context), context
                )
                response = self._resources.answer(self._name, caller, work, until_sent)
                size += len(response)
                return response
            finally:
                self._quotas.charge_work(caller, bucket, time.thread_time() - start, size)

    def _stream(
        self,
        received: Iterator[bytes],
        context: grpc.ServicerContext,
        send: Callable[[bytes | None], None],
    ) -> None:
        with self._call(context) as (caller, _), ExitStack() as receiving:
            self._quotas.admit(caller, _GENERAL)
            note_size = receiving.enter_context(self._resources.receiving(self._name, caller))
            if self._inner.request_streaming:
                responses = self._inner.stream_stream(map(self._decode, received), context)
            else:
                responses = self._inner.unary_stream(self._first(received, note_size)[1], context)
                receiving.close()
            before = time.thread_time()
            for response in responses:
                size = self._send(response, send, caller, context)
                if not context.is_active():
                    return
                now = time.thread_time()
                self._quotas.charge_work(caller, _GENERAL, now - before, size)
                before = now
                # Past its rate a stream is slowed, since a refusal would only be met by a new one.
                time.sleep(self._quotas.wait(caller, _GENERAL))
        send(None)

    def _send(
        self,
        response: Any,
        send: Callable[[bytes], None],
        caller: Caller,
        context: grpc.ServicerContext,
    ) -> int:
        """A stream gives a large message as a function, to be called when there is room for it."""
        if not callable(response):
            send(data := response.SerializeToString())
            return len(data)
        work = partial(self._work, response, context)
        while True:  # it waits for as long as its client does
            with suppress(Busy), ExitStack() as until_sent:
                send(data := self._resources.answer(self._name, caller, work, until_sent))
                return len(data)

    def _work(self, respond: Callable[[], Any], context: grpc.ServicerContext) -> bytes:
        _require_active(context)
        answer = respond()
        return answer if isinstance(answer, bytes) else cast(bytes, answer.SerializeToString())

    @contextmanager
    def _call(self, context: grpc.ServicerContext) -> Iterator[tuple[Caller, ExitStack]]:
        """What is put on the stack is held until our work and the call have both ended.

        A client can be slow to take its answer, or can cancel a call that still has a thread.
        """
        host = unquote(context.peer()).partition(":")[2].rpartition(":")[0].strip("[]")
        if not host:  # gRPC has refused the call already, as it does a compressed one
            abort(context, Unavailable("the call has ended"))
        caller, weight = self._quotas.caller(host), WEIGHTS.get(self._name, 1)
        held = ExitStack()
        try:
            self._quotas.open(caller, weight)
            held.callback(self._quotas.close, caller, weight)
            yield caller, held
        except PriorchainError as error:
            _CALLS.labels(self._name, error.code).inc()
            abort(context, error)
        finally:
            if not context.add_callback(held.close):
                held.close()
        self._succeeded.inc()

    def _first(
        self, received: Iterator[bytes], note_size: Callable[[int], None]
    ) -> tuple[int, Any]:
        if (data := next(received, None)) is None:
            raise Rejected(Reason.UNDECODABLE, "the call has no request")
        note_size(len(data))
        return len(data), self._decode(data)

    def _decode(self, data: bytes) -> Any:
        if self._name not in SENDING and len(data) > _MAX_QUERY_BYTES:
            cause = f"the request takes {len(data)} bytes; a query's limit is {_MAX_QUERY_BYTES}"
            raise Rejected(Reason.TOO_LARGE, cause)
        try:
            return self._inner.request_deserializer(data)
        except DecodeError as error:
            cause = f"the bytes are not a request for {self._name}"
            raise Rejected(Reason.UNDECODABLE, cause) from error


def _require_active(context: grpc.ServicerContext) -> None:
    if not context.is_active():
        raise Unavailable("the call ended while it was waiting")


def _bucket(request: object) -> str:
    """Ordinary transactions have their own rate, so a flood of them delays no turn."""
    if isinstance(request, pb.SendTransactionRequest):
        return _GENERAL if is_one_turn([request.transaction]) else _SENDING
    if isinstance(request, pb.SendTransactionsRequest):
        return _GENERAL if is_one_turn(request.transactions) else _SENDING
    return _GENERAL
