"""A typed client for a node's gRPC API."""

from priorchain.client.actions import Actions
from priorchain.client.connection import Unavailable
from priorchain.client.queries import Queries

__all__ = ["Client", "Unavailable"]


class Client(Queries, Actions):
    """A connection to one node. It is safe to share between threads.

    A refusal raises `Rejected`, and a node that cannot be reached raises `Unavailable`.
    """
