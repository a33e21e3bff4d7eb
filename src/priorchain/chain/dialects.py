"""Which bytes each protocol version reads as a message.

A history can hold bytes with a field that a later version defines. The version that first met them
must give the same verdict for ever, so it decodes with classes that lack the later fields.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from google.protobuf.descriptor import Descriptor, FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

from priorchain.chain import wire
from priorchain.chain.wire import M
from priorchain_ledger import Reason


@dataclass(frozen=True, eq=False)
class Dialect:
    # The last field that it knows, in each message that has gained fields since.
    last_fields: Mapping[str, int]
    # Whether a message must be encoded in the one way that protobuf's own encoders choose.
    is_canonical: bool

    def decode(self, kind: type[M], data: bytes, reason: Reason = Reason.UNDECODABLE) -> M:
        decode = wire.decode_canonical if self.is_canonical else wire.decode
        if self.last_fields:
            kind = _as_known(self, kind.DESCRIPTOR)
        return decode(kind, data, reason)


FIRST = Dialect(
    {"Body": 4, "Action": 15, "Schema": 12, "Rules": 10, "Ballot": 1}, is_canonical=False
)
SECOND = Dialect({"Rules": 11, "Ballot": 1, "Change": 5}, is_canonical=True)
THIRD = Dialect({}, is_canonical=True)


@cache
def _as_known(dialect: Dialect, message: Descriptor) -> Any:
    return lacking(message, lambda owner, number: number > dialect.last_fields.get(owner, number))


def lacking(message: Descriptor, is_left_out: Callable[[str, int], bool]) -> Any:
    """A class for the message. The test is given a message's name and a field's number."""
    pool = DescriptorPool()
    _add(pool, message.file, is_left_out)
    return GetMessageClass(pool.FindMessageTypeByName(message.full_name))


def _add(
    pool: DescriptorPool, file: FileDescriptor, is_left_out: Callable[[str, int], bool]
) -> None:
    for dependency in file.dependencies:
        _add(pool, dependency, is_left_out)
    source = FileDescriptorProto.FromString(file.serialized_pb)
    for message in source.message_type:
        for field in [one for one in message.field if is_left_out(message.name, one.number)]:
            message.field.remove(field)
    pool.Add(source)
