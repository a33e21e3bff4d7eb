"""Strict protobuf decoding, and the names of enum values."""

import re
from typing import TypeVar

from google.protobuf.descriptor import EnumDescriptor
from google.protobuf.internal import api_implementation
from google.protobuf.message import DecodeError, Message
from google.protobuf.wrappers_pb2 import UInt64Value

from priorchain_ledger import Fault, Reason, Rejected

M = TypeVar("M", bound=Message)

# The largest bank takes 16 MiB and the largest block 8 MiB; gRPC's default is 4 MiB.
MAX_RESPONSE_BYTES = 32 * 1024 * 1024
MAX_REQUEST_BYTES = 1024 * 1024
REASON_METADATA = "priorchain-reason"


def require_c_runtime() -> None:
    """Protobuf's runtimes disagree on which odd bytes are a message, and that decides a hash."""
    if (runtime := api_implementation.Type()) != "upb":
        raise Fault(
            f"executing blocks needs protobuf's C runtime (upb), and this is {runtime!r}: "
            "unset PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION, or install protobuf's binary wheel"
        )


def decode(kind: type[M], data: bytes, reason: Reason = Reason.UNDECODABLE) -> M:
    """Refuse unknown fields: a node must not run a request of which it understood only part."""
    try:
        message = kind.FromString(data)
    except DecodeError as error:
        raise Rejected(reason, f"the bytes are not a {kind.__name__} message") from error
    size = message.ByteSize()
    message.DiscardUnknownFields()
    if message.ByteSize() != size:
        cause = f"the {kind.__name__} has fields that this protocol version does not know"
        raise Rejected(reason, cause)
    return message


def decode_canonical(kind: type[M], data: bytes, reason: Reason = Reason.UNDECODABLE) -> M:
    """Also refuse padding, repeats and reordering, on which protobuf's runtimes can disagree."""
    message = decode(kind, data, reason)
    if encode(message) != data:
        raise Rejected(reason, f"the {kind.__name__} is not encoded canonically")
    return message


def encode(message: Message) -> bytes:
    """For bytes that the state machine writes. Its messages have no maps, floats or extensions."""
    return message.SerializeToString(deterministic=True)


def with_field(message: Message, name: str, data: bytes) -> bytes:
    """The encoding with one more field of bytes. Protobuf would copy a large one four times."""
    parts = [encode(message)]
    for number in (message.DESCRIPTOR.fields_by_name[name].number << 3 | 2, len(data)):
        # A varint, after the one byte of this message's own tag.
        parts.append(UInt64Value(value=number).SerializeToString()[1:] or b"\0")
    return b"".join([*parts, data])


def label(enum: EnumDescriptor, value: int) -> str:
    """How people read a value: `label(Phase.DESCRIPTOR, PHASE_SUBMIT)` is "submit"."""
    if value not in enum.values_by_number:
        return f"unknown ({value})"
    prefix_words = len(re.findall("[A-Z]", enum.name))
    return enum.values_by_number[value].name.split("_", prefix_words)[-1].lower()
