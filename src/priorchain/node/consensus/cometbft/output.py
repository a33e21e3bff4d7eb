"""What CometBFT prints. It comes through a pipe, since a full disk would lose it from a file."""

import re
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

MAX_LOG_BYTES = 8 * 2**20  # and as much again in the file before
_MAX_LINE_BYTES, _MAX_CAUSE = 64 * 1024, 400
_RECENT_SECONDS = 120.0  # longer than CometBFT bans a peer whose block it refused
# From the start of the line, since peers choose some of what follows.
_CONSENSUS_FAILURE = re.compile(r"E\[[^]]*\] CONSENSUS FAILURE")
FUTURE_BLOCK, SIGNED_HIGHER = "is too far in the future", "height regression"


class Output:
    """Of one run of CometBFT."""

    def __init__(self, pipe: IO[bytes], log_file: Path) -> None:
        self._log_file = log_file
        self._fatal = self._last = ""
        self._said_at: dict[str, float] = {}
        # After a panic in consensus, the process lives on and never makes another block.
        self.has_consensus_failed = False
        self._reader = threading.Thread(target=self._read, args=(pipe,), daemon=True)
        self._reader.start()

    def has_said(self, phrase: str) -> bool:
        """Lately. The phrase is one of this module's."""
        return time.monotonic() < self._said_at.get(phrase, -_RECENT_SECONDS) + _RECENT_SECONDS

    def cause_of_death(self) -> str:
        self._reader.join(5)
        return self._fatal or self._last

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            for data in iter(partial(pipe.readline, _MAX_LINE_BYTES), b""):
                self._keep(data)
                self._note(data.decode(errors="replace"))

    def _note(self, line: str) -> None:
        has_failed = bool(_CONSENSUS_FAILURE.match(line))
        self._last = " ".join(line.partition(" stack=")[0].split())[:_MAX_CAUSE] or self._last
        if has_failed or line.startswith(("ERROR", "panic", "fatal error")):
            self._fatal = self._fatal or self._last
        for phrase in (FUTURE_BLOCK, SIGNED_HIGHER):
            if phrase in line:
                self._said_at[phrase] = time.monotonic()
        self.has_consensus_failed |= has_failed

    def _keep(self, data: bytes) -> None:
        with suppress(OSError):
            with self._log_file.open("ab") as file:
                file.write(data)
            if self._log_file.stat().st_size > MAX_LOG_BYTES:
                self._log_file.replace(f"{self._log_file}.1")
