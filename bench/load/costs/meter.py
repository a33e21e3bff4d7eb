"""Processor time as a multiple of a transfer's, and peak memory. It needs Linux and glibc."""

import ctypes
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from bench.load.filled import print_table
from priorchain import Rejected

Work = Callable[[], int]  # returns the bytes of its answer, or raises `Rejected`

# A request may cost five transfers, and another for each 1,000 bytes: the fee's own rate.
ALLOWED_TRANSFERS, BYTES_PER_TRANSFER = 5, 1_000
_TURNS, _ENOUGH_SECONDS = 15, 1.0


class Meter:
    def __init__(self, transfer: Work) -> None:
        self._transfer, self._rows = transfer, list[list[str]]()

    def measure(
        self,
        name: str,
        work: Work,
        size: int = 0,
        refusal: str = "",
        forget: Callable[[], object] = lambda: None,
    ) -> None:
        """`size` is the request's. `forget` empties the caches before each turn."""
        forget()
        megabytes, (answer_size, reason) = _peak_megabytes(lambda: _outcome(work))
        if reason != refusal:
            raise RuntimeError(
                f"{name} gave {reason or 'no refusal'}, not {refusal or 'an answer'}"
            )
        turns: list[tuple[float, float]] = []
        while len(turns) < _TURNS and sum(own for own, _ in turns) < _ENOUGH_SECONDS:
            # The least of three, so that the yardstick has warm caches and is never flattering.
            transfer = min(_seconds(self._transfer) for _ in range(3))
            forget()
            turns.append((_seconds(work), transfer))
        seconds, transfer = map(statistics.median, zip(*turns, strict=True))
        size += answer_size
        ratio, allowed = seconds / transfer, ALLOWED_TRANSFERS + size / BYTES_PER_TRANSFER
        self._rows.append(
            [
                name,
                f"`{refusal}`" if refusal else "",
                f"{size / 1_000:,.1f}",
                f"{1_000 * seconds:,.2f}",
                f"**{ratio:,.1f}**" if ratio > allowed else f"{ratio:,.1f}",
                f"{megabytes:.1f}",
            ]
        )

    def print(self, title: str) -> None:
        print_table([title, "Refused as", "kB", "ms", "Transfers", "MB"], self._rows)
        print(f"\nOver the allowance: {sum('*' in row[4] for row in self._rows)}\n")
        self._rows = []


def _outcome(work: Work) -> tuple[int, str]:
    try:
        return work(), ""
    except Rejected as refusal:
        return 0, refusal.code


def _seconds(work: Work) -> float:
    start = time.process_time()
    _outcome(work)
    return time.process_time() - start


def _peak_megabytes(work: Callable[[], tuple[int, str]]) -> tuple[float, tuple[int, str]]:
    """Resident memory, since tracemalloc sees neither protobuf's nor SQLite's."""
    ctypes.CDLL(None).malloc_trim(0)  # or the work would reuse what was freed, unseen
    Path("/proc/self/clear_refs").write_text("5")
    before, result = peak_megabytes("self"), work()
    return peak_megabytes("self") - before, result


def peak_megabytes(pid: int | str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(1_024 * int(line.split()[1]) / 1e6 for line in lines if line.startswith("VmHWM"))
