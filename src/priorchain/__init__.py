"""Pool what a language model learns from private text, among people who do not trust each other."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from priorchain_ledger import Address, Amount, PriorchainError, Reason, Rejected

if TYPE_CHECKING:
    from priorchain.client import Client
    from priorchain.member.serving.attachment import attach, detach

__all__ = [
    "Address",
    "Amount",
    "Client",
    "PriorchainError",
    "Reason",
    "Rejected",
    "attach",
    "detach",
]

# Lazy, so that importing only the arithmetic loads neither gRPC nor torch.
_HOMES = {
    "Client": "client",
    "attach": "member.serving.attachment",
    "detach": "member.serving.attachment",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"priorchain.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
