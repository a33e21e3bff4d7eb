"""The state machine. It uses no float, no clock and no unordered collection."""

from priorchain.node.protocol.blocks import BlockResult
from priorchain.node.protocol.machine import Machine

__all__ = ["BlockResult", "Machine"]
