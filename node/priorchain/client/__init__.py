"""A typed client for a node's gRPC API."""

from priorchain.chain.light import Trust, Unverified
from priorchain.client.actions import Actions
from priorchain.client.connection import Unavailable
from priorchain.client.verified import VerifiedQueries

__all__ = ["Client", "Trust", "Unavailable", "Unverified"]


class Client(VerifiedQueries, Actions):
    """A connection to one node. It is safe to share between threads.

    A refusal raises `Rejected`, and a node that cannot be reached raises `Unavailable`.
    With `trust`, an answer that fails its proof raises `Unverified`.
    """
