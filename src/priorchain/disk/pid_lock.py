"""A file that one process holds while it lives, with its pid inside."""

import fcntl
import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from priorchain_ledger import Fault

_STOP_SECONDS = 10.0


class PidLock:
    def __init__(self, path: Path) -> None:
        self._path = path

    @contextmanager
    def held(self, refusal: str = "") -> Iterator[IO[str]]:
        """Write the holder's pid to the file. A child that inherits it keeps the lock."""
        with self._path.open("a+", buffering=1) as file:
            for _ in range(20):  # `pid` holds the lock for an instant
                if _try_lock(file, fcntl.LOCK_EX):
                    break
                time.sleep(0.05)
            else:
                raise Fault(refusal or f"a node is already running in {self._path.parent}")
            file.truncate(0)
            yield file

    def was_ever_held(self) -> bool:
        return self._path.exists()

    def pid(self) -> int | None:
        """The lock dies with its process, so a stale pid is never returned."""
        if not self._path.exists():
            return None
        with self._path.open() as file:
            return None if _try_lock(file, fcntl.LOCK_SH) else int(file.read() or 0) or None


def end_holders(locks: Sequence[PidLock]) -> None:
    for how in (signal.SIGTERM, signal.SIGKILL):
        for pid in filter(None, (lock.pid() for lock in locks)):
            with suppress(ProcessLookupError):
                os.kill(pid, how)
        give_up = time.monotonic() + _STOP_SECONDS
        while time.monotonic() < give_up:
            if not any(lock.pid() for lock in locks):
                return
            time.sleep(0.05)
    raise Fault("a process did not stop, even when killed")


def _try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
