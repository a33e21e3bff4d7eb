"""A read-only web view of a node's ledger, rendered on the node."""

from priorchain.node.explorer.index import Index
from priorchain.node.explorer.site import explorer

__all__ = ["Index", "explorer"]
