"""A typed client for a node's gRPC API."""

from priorchain.chain.errors import Busy, Unavailable
from priorchain.chain.light import Trust, Unverified
from priorchain.client.actions import Actions
from priorchain.client.tls import Tls
from priorchain.client.verified import VerifiedQueries

__all__ = ["Busy", "Client", "Tls", "Trust", "Unavailable", "Unverified"]


class Client(VerifiedQueries, Actions):
    """A connection to a node, or to several of one chain. It is safe to share between threads.

    An endpoint is `HOST:PORT`. It is reached over TLS if it starts with `tls://` or `tls` is given.
    A refusal raises `Rejected`. If no node can be reached, it raises `Unavailable`.
    With `trust`, an answer that fails its proof raises `Unverified`.
    """
