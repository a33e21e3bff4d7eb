"""Pool what a language model learns from private text, among people who do not trust each other."""

from typing import TYPE_CHECKING, Any

from priorchain_ledger import Address, Amount, PriorchainError, Reason, Rejected

if TYPE_CHECKING:
    from priorchain.client import Client

__all__ = ["Address", "Amount", "Client", "PriorchainError", "Reason", "Rejected"]


def __getattr__(name: str) -> Any:
    # Lazy, so that importing only the arithmetic does not load gRPC.
    if name == "Client":
        from priorchain.client import Client

        return Client
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
