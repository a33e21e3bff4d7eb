"""Noticing that files were added, changed or removed, by their names, sizes and times."""

import hashlib
import time
from collections.abc import Callable, Iterable
from os.path import exists
from pathlib import Path

from priorchain.member.corpus.sources import Source
from priorchain_ledger import Rejected

POLL_SECONDS = 2.0
SETTLING_SECONDS = 60.0  # the longest wait for files that never stop changing
_REST = 4  # times as long as the last look and reading took


class Watch:
    def __init__(
        self, sources: Iterable[Source], clock: Callable[[], float] = time.monotonic
    ) -> None:
        """Make it before the first reading, so that a change during that one is not missed."""
        self._paths, self._clock = [one for one in sources if isinstance(one, Path)], clock
        self.can_read_again = not any(map(is_stream, self._paths))
        self._read = self._seen = self._look()
        self._next_look = self._unchanged_at = clock()

    def poll(self, read: Callable[[], None]) -> None:
        """Call `read` if the files have changed, and seem to be written to their end."""
        if (began := self._clock()) < self._next_look or not self.can_read_again:
            return
        before, self._seen = self._seen, self._look()
        if self._seen == self._read:
            self._unchanged_at = began
        elif self._seen == before or began - self._unchanged_at >= SETTLING_SECONDS:
            self._read, self._unchanged_at = self._seen, began
            read()
        now = self._clock()
        self._next_look = now + max(POLL_SECONDS, _REST * (now - began))

    def _look(self) -> bytes:
        from priorchain.member.corpus import folders  # git's library is slow to load

        summary = hashlib.sha256()
        try:
            for path in self._paths:
                for file in (
                    [path] if path.exists() and not path.is_dir() else folders.expand(path, {})
                ):
                    facts = file.stat()
                    summary.update(ascii((file, facts.st_size, facts.st_ctime_ns)).encode())
        except (OSError, Rejected):
            return b""  # reading them will name the cause
        return summary.digest()


def is_stream(path: Path) -> bool:
    """A pipe or a device, which can be read only once."""
    return exists(path) and not (path.is_dir() or path.is_file())  # noqa: PTH110
