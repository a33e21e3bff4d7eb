"""The chain's messages, and strangers' text, in forms that are safe and fit to read."""

from typing import Any

from google.protobuf.message import Message

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain_ledger import Amount


def printable(text: str) -> str:
    """Strangers write tokens, model ids and nodes' answers. None of it may steer a display."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def document(message: Message) -> dict[str, Any]:
    """Money as decimal strings, gains in nats, hashes in hex, and enums as words."""
    result: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.is_repeated:
            result[field.name] = [_value(field, item) for item in value]
        elif field.has_presence and not message.HasField(field.name):
            result[field.name] = None
        else:
            result[field.name] = _value(field, value)
    return result


def change_in_words(change: pb.Change) -> str:
    match kind := change.WhichOneof("kind"):
        case "admit" | "expel":
            member = getattr(change, kind)
            role = f" as {wire.label(pb.Role.DESCRIPTOR, member.role)}" if member.role else ""
            return f"{kind} {member.address}{role}"
        case "admins" if change.admins.admins:
            admins, approvals = ", ".join(change.admins.admins), change.admins.approvals
            return f"make the admins {admins}, of whom {approvals} must approve"
        case "admins":
            return "leave the schema without admins, for good"
        case "timing":
            times = change.timing.ListFields()
            parts = (f"the {f.name.removesuffix('_ms')} to {ms / 1000:.13g} s" for f, ms in times)
            return f"set {' and '.join(parts)}"
        case "rollback":
            return f"roll the bank back to round {change.rollback.round}"
        case "forget":
            who, last = ", ".join(change.forget.addresses), change.forget.round
            return f"expel {who}, and vote the rounds up to {last} again without them"
        case "close":
            return "close the schema for good, and return its pool to those who funded it"
    return "a change that this release does not know"


def _value(field: Any, value: Any) -> Any:
    options = field.GetOptions().Extensions
    if isinstance(value, Message):
        return document(value)
    if isinstance(value, bytes):
        return value.hex() or None
    if field.enum_type:
        return wire.label(field.enum_type, value) if value else None
    if options[pb.money]:
        return str(Amount(value))
    if options[pb.micro_nats]:
        return value / 1_000_000
    if options[pb.thousandths]:
        return value / 1_000
    # A weight can exceed the integers that JSON readers keep exact.
    return str(value) if field.name.endswith("weight") else value
