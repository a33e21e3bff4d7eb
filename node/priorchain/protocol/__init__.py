"""The state machine. It uses no float, no clock and no unordered collection."""

from priorchain.protocol.blocks import BlockResult
from priorchain.protocol.machine import Machine

__all__ = ["BlockResult", "Machine"]
