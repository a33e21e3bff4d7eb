"""The one place where exceptions become gRPC statuses."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from grpc import StatusCode

from priorchain.chain.wire import REASON_METADATA
from priorchain.client import Unavailable
from priorchain_ledger import Reason, Rejected

_REASONS = {
    StatusCode.INVALID_ARGUMENT: [
        Reason.BAD_ADDRESS,
        Reason.BAD_AMOUNT,
        Reason.BAD_ARGUMENT,
        Reason.BAD_NAME,
        Reason.BAD_SCHEMA,
        Reason.SEAL_MISMATCH,
        Reason.UNDECODABLE,
        Reason.WRONG_CHAIN,
    ],
    StatusCode.UNAUTHENTICATED: [Reason.BAD_SIGNATURE],
    StatusCode.PERMISSION_DENIED: [Reason.NOT_AUTHORISED],
    StatusCode.NOT_FOUND: [Reason.NOT_FOUND],
    StatusCode.ALREADY_EXISTS: [Reason.ALREADY_EXISTS],
    StatusCode.ABORTED: [Reason.NONCE_AHEAD, Reason.NONCE_USED],
    StatusCode.RESOURCE_EXHAUSTED: [Reason.LIMIT_REACHED, Reason.MEMPOOL_FULL, Reason.TOO_LARGE],
}
_CODES = {reason: code for code, reasons in _REASONS.items() for reason in reasons}


class StatusInterceptor(grpc.ServerInterceptor):
    def intercept_service(self, continuation: Callable[..., Any], handler_call_details: Any) -> Any:
        handler = continuation(handler_call_details)
        if handler is None or not handler_call_details.method.startswith("/priorchain."):
            return handler

        def unary(request: object, context: grpc.ServicerContext) -> object:
            with _as_status(context):
                return handler.unary_unary(request, context)

        def stream(request: object, context: grpc.ServicerContext) -> Iterator[object]:
            with _as_status(context):
                yield from handler.unary_stream(request, context)

        if handler.response_streaming:
            return handler._replace(unary_stream=stream)
        return handler._replace(unary_unary=unary)


@contextmanager
def _as_status(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except (Rejected, Unavailable) as error:
        code = StatusCode.UNAVAILABLE
        if isinstance(error, Rejected):
            code = _CODES.get(error.reason, StatusCode.FAILED_PRECONDITION)
        context.set_trailing_metadata(((REASON_METADATA, error.code),))
        context.abort(code, str(error))
