"""Channels to several nodes of one chain, of which one is in use at a time."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import grpc

from priorchain import v1 as pb
from priorchain.chain.documents import TLS_SCHEME
from priorchain.chain.wire import MAX_RESPONSE_BYTES
from priorchain.client.tls import Tls
from priorchain.v1.query_service_pb2_grpc import QueryServiceStub
from priorchain_ledger import Reason, Rejected

_PROBE_SECONDS = 2.0  # both how often a node is probed, and how long it has to answer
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


class Nodes:
    """Stubs take it for a channel. It stays with a node until that one fails or stalls."""

    def __init__(self, endpoints: Sequence[str], tls: Tls | None) -> None:
        if not endpoints:
            raise Rejected(Reason.BAD_ARGUMENT, "a client needs at least one endpoint")
        self.endpoints, self.current = tuple(endpoints), 0
        self._channels = [_channel(endpoint, tls) for endpoint in endpoints]
        self._probe_at = 0.0

    def choose(self) -> int:
        """The node for the next call. One that is cut off still answers, so ask how it is."""
        if len(self._channels) > 1 and time.monotonic() >= self._probe_at:
            count, first = len(self._channels), self.current
            in_turn = ((first + step) % count for step in range(count))
            self.current = next(filter(self._keeps_up, in_turn), first)
            self._probe_at = time.monotonic() + _PROBE_SECONDS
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
        return partial(self._call, [c.unary_stream(*arguments, **options) for c in self._channels])

    def _call(self, on_each: list[Any], request: object, timeout: float | None = None) -> Any:
        return on_each[self.current](request, timeout=timeout)

    def _keeps_up(self, index: int) -> bool:
        ask = QueryServiceStub(self._channels[index]).GetStatus
        try:
            return not ask(pb.GetStatusRequest(), timeout=_PROBE_SECONDS).problem
        except grpc.RpcError:
            return False


def _channel(endpoint: str, tls: Tls | None) -> grpc.Channel:
    if tls is None and not endpoint.startswith(TLS_SCHEME):
        return grpc.insecure_channel(endpoint, _OPTIONS)
    tls = tls or Tls()
    name = [("grpc.ssl_target_name_override", tls.server_name)] if tls.server_name else []
    target = endpoint.removeprefix(TLS_SCHEME)
    return grpc.secure_channel(target, tls.for_client(), [*_OPTIONS, *name])
