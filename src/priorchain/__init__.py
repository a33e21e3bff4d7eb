"""Pool what a language model learns from private text, among people who do not trust each other."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from priorchain_ledger import Address, Amount, PriorchainError, Reason, Rejected

if TYPE_CHECKING:
    from priorchain.chain.keys import Key
    from priorchain.client import Client
    from priorchain.member.previews import preview
    from priorchain.member.privacy.spent import privacy_spent
    from priorchain.member.privacy.statement import write_privacy_statement
    from priorchain.member.rounds.member import Member
    from priorchain.member.rounds.reports import Interrupted
    from priorchain.member.schemas.creation import create_schema
    from priorchain.member.schemas.design import design_schema
    from priorchain.member.serving.attachment import attach, detach
    from priorchain.member.serving.estimation import estimate
    from priorchain.member.serving.loaded import load
    from priorchain.member.serving.verification import verify
    from priorchain.node.devnet import Devnet

__all__ = [
    "Address",
    "Amount",
    "Client",
    "Devnet",
    "Interrupted",
    "Key",
    "Member",
    "PriorchainError",
    "Reason",
    "Rejected",
    "attach",
    "create_schema",
    "design_schema",
    "detach",
    "estimate",
    "load",
    "preview",
    "privacy_spent",
    "verify",
    "write_privacy_statement",
]

# Lazy, so that importing only the arithmetic loads neither gRPC nor torch.
_HOMES = {
    "Client": "client",
    "Devnet": "node.devnet",
    "Interrupted": "member.rounds.reports",
    "Key": "chain.keys",
    "Member": "member.rounds.member",
    "attach": "member.serving.attachment",
    "create_schema": "member.schemas.creation",
    "design_schema": "member.schemas.design",
    "detach": "member.serving.attachment",
    "estimate": "member.serving.estimation",
    "load": "member.serving.loaded",
    "preview": "member.previews",
    "privacy_spent": "member.privacy.spent",
    "verify": "member.serving.verification",
    "write_privacy_statement": "member.privacy.statement",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"priorchain.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    """For a notebook's completion."""
    return __all__
