"""Channels to several nodes of one chain, of which one is in use at a time."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import IntEnum
from functools import partial
from typing import Any

import grpc

from priorchain import v1 as pb
from priorchain.chain.file_model import TLS_SCHEME, is_loopback, is_wildcard
from priorchain.chain.wire import MAX_RESPONSE_BYTES
from priorchain.client.tls import Tls
from priorchain.v1.query_service_pb2_grpc import QueryServiceStub
from priorchain_ledger import Reason, Rejected

# A node that freezes is left within the sum of these three, however many others have frozen.
_WATCH_SECONDS = 1.0  # how often it is probed while a call is open
_ANSWER_SECONDS, _OTHERS_SECONDS = 2.0, 1.5  # how long it has to answer, and then the others
_RECENT_SECONDS = 2.0  # a call needs no probe of its own within this long of the last
_OPTIONS: list[tuple[str, object]] = [
    ("grpc.max_receive_message_length", MAX_RESPONSE_BYTES),
    # gRPC would back off for up to two minutes, long after a node has restarted.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),
    # So that a stream from a node that vanished ends, instead of waiting for ever.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]


class _Health(IntEnum):
    SILENT, UNHEALTHY, HEALTHY = range(3)


class Nodes:
    """Stubs take it for a channel. It stays with a node until another is in better health."""

    def __init__(self, endpoints: Sequence[str], tls: Tls | None) -> None:
        if not endpoints:
            raise Rejected(Reason.BAD_ARGUMENT, "a client needs at least one endpoint")
        self.endpoints, self.current = tuple(endpoints), 0
        self._channels = [_channel(endpoint, tls) for endpoint in endpoints]
        self._statuses = [QueryServiceStub(channel).GetStatus for channel in self._channels]
        self._probing, self._probed_at = threading.Lock(), -_RECENT_SECONDS
        self._lock, self._is_watching = threading.Lock(), False
        self._open: dict[Any, int] = {}  # calls and streams, with their nodes

    def choose(self) -> int:
        """The node for the next call. One that is cut off still answers, so ask how it is."""
        if len(self._channels) > 1 and not self._is_probe_recent():
            with self._probing:
                if not self._is_probe_recent():
                    self._probe()
        return self.current

    def leave(self, failed: int) -> None:
        if self.current == failed:  # or another thread has moved on already
            self.current = (failed + 1) % len(self._channels)

    def close(self) -> None:
        for channel in self._channels:
            channel.close()

    def unary_unary(self, *arguments: Any, **options: Any) -> Callable[..., Any]:
        return partial(self._call, [c.unary_unary(*arguments, **options) for c in self._channels])

    def unary_stream(self, *arguments: Any, **options: Any) -> Callable[..., Any]:
        return partial(self._start, [c.unary_stream(*arguments, **options) for c in self._channels])

    def _call(self, on_each: list[Any], request: object, timeout: float | None = None) -> Any:
        if len(on_each) == 1:
            return on_each[0](request, timeout=timeout)
        call = self._start([method.future for method in on_each], request, timeout)
        try:
            return call.result()
        except grpc.FutureCancelledError:
            raise call from None  # it is also an RpcError, with the status CANCELLED
        finally:
            with self._lock:
                self._open.pop(call, None)

    def _start(self, on_each: list[Any], request: object, timeout: float | None = None) -> Any:
        node = self.current
        call = on_each[node](request, timeout=timeout)
        if len(on_each) > 1:
            with self._lock:
                self._open[call] = node
                if not self._is_watching:
                    self._is_watching = True
                    threading.Thread(target=self._watch, daemon=True).start()
        return call

    def _watch(self) -> None:
        """While any call is open, probe its node. Ending the call sends its caller to the next."""
        while True:
            time.sleep(_WATCH_SECONDS)
            with self._lock:
                self._open = {call: node for call, node in self._open.items() if not call.done()}
                if not self._open:
                    self._is_watching = False
                    return
            with suppress(ValueError), self._probing:  # gRPC's word for a closed channel
                self._probe()
            with self._lock:
                abandoned = [call for call, node in self._open.items() if node != self.current]
            for call in abandoned:
                call.cancel()

    def _is_probe_recent(self) -> bool:
        return time.monotonic() < self._probed_at + _RECENT_SECONDS

    def _probe(self) -> None:
        count, first, request = len(self._channels), self.current, pb.GetStatusRequest()
        best = _health(self._statuses[first].future(request, timeout=_ANSWER_SECONDS))
        if best < _Health.HEALTHY:
            others = [(first + step) % count for step in range(1, count)]
            answers = [self._statuses[n].future(request, timeout=_OTHERS_SECONDS) for n in others]
            for node, answer in zip(others, answers, strict=True):
                if best < _Health.HEALTHY and (health := _health(answer)) > best:
                    self.current, best = node, health
        self._probed_at = time.monotonic()


def _health(answer: Any) -> _Health:
    try:
        return _Health.UNHEALTHY if answer.result().problem else _Health.HEALTHY
    except (grpc.RpcError, grpc.FutureCancelledError):
        return _Health.SILENT


def _channel(endpoint: str, tls: Tls | None) -> grpc.Channel:
    target, options = endpoint.removeprefix(TLS_SCHEME), _OPTIONS.copy()
    # A proxy would reach its own machine, not this one. gRPC also takes targets with no port.
    with suppress(ValueError):
        if is_loopback(target) or is_wildcard(target):
            options.append(("grpc.enable_http_proxy", 0))
    if tls is None and target == endpoint:
        return grpc.insecure_channel(target, options)
    tls = tls or Tls()
    if tls.server_name:
        options.append(("grpc.ssl_target_name_override", tls.server_name))
    return grpc.secure_channel(target, tls.for_client(), options)
