"""Temporary folders. One that a killed process left is removed when the next is made beside it."""

import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX, _LOCK = ".priorchain-scratch-", "lock"


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """An empty folder inside `parent`, by default the system's temporary folder."""
    parent = parent or Path(tempfile.gettempdir())
    parent.mkdir(parents=True, exist_ok=True)
    for other in parent.glob(f"{_PREFIX}*"):
        _remove_if_abandoned(other)
    with tempfile.TemporaryDirectory("", _PREFIX, parent, ignore_cleanup_errors=True) as name:
        unlocked, inner = Path(name, "new"), Path(name, "files")
        with unlocked.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            unlocked.rename(Path(name, _LOCK))  # only now, or another process could take it first
            inner.mkdir()
            try:
                yield inner
            finally:  # while the lock is there, so that a kill halfway leaves it to be finished
                shutil.rmtree(inner, ignore_errors=True)


def _remove_if_abandoned(folder: Path) -> None:
    with suppress(OSError), (folder / _LOCK).open("r+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(folder)
