"""The one place where exceptions become gRPC statuses."""

import logging
from typing import NoReturn

import grpc
from grpc import StatusCode

from priorchain.chain.errors import Busy, Unavailable
from priorchain.chain.wire import REASON_METADATA
from priorchain_ledger import PriorchainError, Reason, Rejected

log = logging.getLogger(__name__)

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
    StatusCode.OUT_OF_RANGE: [Reason.PRUNED],
    StatusCode.ALREADY_EXISTS: [Reason.ALREADY_EXISTS],
    StatusCode.ABORTED: [Reason.NONCE_AHEAD, Reason.NONCE_USED],
    StatusCode.RESOURCE_EXHAUSTED: [Reason.LIMIT_REACHED, Reason.MEMPOOL_FULL, Reason.TOO_LARGE],
}
_CODES = {reason: code for code, reasons in _REASONS.items() for reason in reasons}


def abort(context: grpc.ServicerContext, error: PriorchainError) -> NoReturn:
    if isinstance(error, Rejected):
        code = _CODES.get(error.reason, StatusCode.FAILED_PRECONDITION)
    elif isinstance(error, Unavailable):
        code = StatusCode.RESOURCE_EXHAUSTED if isinstance(error, Busy) else StatusCode.UNAVAILABLE
    else:
        # The cause may name the node's files, and is for its operator.
        log.error("cannot answer a call", extra={"cause": str(error)})
        abort(context, Unavailable("the node has failed: its log says why"))
    context.set_trailing_metadata(((REASON_METADATA, error.code),))
    context.abort(code, str(error))
