"""A network of node processes on loopback, kept in one folder."""

from priorchain.node.devnet.network import Devnet, NodeStatus

__all__ = ["Devnet", "NodeStatus"]
