"""How much work one block may do."""

from priorchain.protocol import phases
from priorchain.protocol.state import State


class OneWindow:
    """Any transactions that fit in the block, and the window that is due first."""

    def __init__(self, state: State) -> None:
        self._state = state

    def admit(self, raw: bytes) -> bool:
        return True

    def close_windows(self) -> None:
        phases.close_due_window(self._state)
