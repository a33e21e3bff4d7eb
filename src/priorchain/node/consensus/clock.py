"""Time for blocks, from a machine whose clock may be wrong."""

import time
from collections.abc import Callable

from priorchain.chain.light import MAX_CLOCK_DRIFT_MS

# A block's time can never be taken back, so a jump forward must last this long to be believed.
JUMP_PATIENCE_MS = 300_000
# Linux's monotonic clock stops while the machine sleeps, and waking would look like a jump.
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def wall_ms() -> int:
    return time.time_ns() // 1_000_000


def steady_ms() -> int:
    return time.clock_gettime_ns(_STEADY) // 1_000_000


class BlockClock:
    """Follows the wall clock while that is plausible, and otherwise counts the time that passes."""

    def __init__(
        self,
        max_gap_ms: int,
        wall: Callable[[], int] = wall_ms,
        steady: Callable[[], int] = steady_ms,
    ) -> None:
        self._max_gap_ms, self._wall, self._steady = max_gap_ms, wall, steady
        self._last_block_at = steady()
        self._offset = self._highest_offset = wall() - steady()
        self._jumped_at: int | None = None
        self.doubted_ms = 0  # the size of a jump that is not yet believed

    def since(self, last_time_ms: int) -> int:
        """How long ago the last block was, given its time."""
        return max(self._now() - last_time_ms, self._steady() - self._last_block_at)

    def next_time(self, last_time_ms: int) -> int:
        """The time of a block that is made now."""
        now, before, self._last_block_at = self._now(), self._last_block_at, self._steady()
        if now >= last_time_ms:
            return now
        # The chain is ahead. Adding only what counts as running time keeps deadlines at their
        # true rate, and lets the clock gain on the chain whenever that is idle.
        return last_time_ms + min(self._last_block_at - before, self._max_gap_ms)

    def _now(self) -> int:
        wall, steady = self._wall(), self._steady()
        offset = wall - steady
        if offset > self._highest_offset + MAX_CLOCK_DRIFT_MS:
            self._jumped_at = steady if self._jumped_at is None else self._jumped_at
            if steady - self._jumped_at < JUMP_PATIENCE_MS:
                self.doubted_ms = offset - self._offset
                return steady + self._offset
        self._offset, self._highest_offset = offset, max(offset, self._highest_offset)
        self._jumped_at, self.doubted_ms = None, 0
        return wall
