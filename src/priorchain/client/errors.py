"""gRPC statuses, turned back into exceptions."""

from typing import Any

import grpc
from grpc import StatusCode

from priorchain.chain.errors import Busy, Unavailable, refusal
from priorchain.chain.wire import REASON_METADATA
from priorchain_ledger import PriorchainError, Reason, Rejected


def translate(error: grpc.RpcError, node: str) -> PriorchainError:
    """`node` is how a message names it, such as "the node at 127.0.0.1:7450"."""
    code, details = error.code(), error.details() or ""
    metadata: Any = error.trailing_metadata() or ()
    reason = dict(metadata).get(REASON_METADATA, "")
    if reason == Unavailable.code:
        return Unavailable(details)
    if reason and reason != Busy.code:
        return refusal(reason, details)
    if code == StatusCode.RESOURCE_EXHAUSTED:
        if "larger than max" in details:
            return Rejected(Reason.TOO_LARGE, f"the message is too large: {details}")
        return Busy(f"{node} is busy: {details}")
    if code == StatusCode.DEADLINE_EXCEEDED:
        return Unavailable(f"{node} did not answer in time")
    if details.startswith("Locally cancelled"):
        return Unavailable(f"{node} was left for another node")
    if code in (StatusCode.UNAVAILABLE, StatusCode.CANCELLED):
        return Unavailable(f"cannot reach {node}: {_cause(details)}")
    return PriorchainError(f"{node} answered {code.name}: {details}")


def _cause(details: str) -> str:
    # A node hangs up on the wrong kind of connection, and TLS lets it give no reason.
    if "last error" in details and ("Socket closed" in details or "reset by peer" in details):
        return "it hung up; if it uses TLS, write tls://, and see whether it asks for a certificate"
    return details.rpartition("last error: ")[2]
