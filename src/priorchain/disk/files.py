"""Reading users' files with clear errors, and writing files that survive a crash."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from priorchain.disk.scratch import scratch_folder
from priorchain_ledger import Reason, Rejected

PRIVATE, SHARED = 0o600, 0o666  # file modes, before the umask


def read_text(path: Path, encoding: str = "utf-8-sig") -> str:
    try:
        return path.read_text(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"line {line} is not {error.encoding.upper()} text ({error.reason})"
        raise Rejected(Reason.BAD_FILE, f"cannot read {path}: {cause}") from error
    except OSError as error:
        raise Rejected(Reason.BAD_FILE, f"cannot read {path}: {error.strerror}") from error


def write_durably(path: Path, data: bytes, *, overwrite: bool = False, mode: int = PRIVATE) -> None:
    """Write the whole file or none of it."""
    with written_durably(path, overwrite=overwrite, mode=mode) as file:
        file.write(data)


@contextmanager
def written_durably(
    path: Path, *, overwrite: bool = False, mode: int = PRIVATE
) -> Iterator[BinaryIO]:
    """The file takes its place when the block ends, unless that fails."""
    with scratch_folder(path.parent) as scratch:
        draft = scratch / path.name
        draft.touch(mode=mode)
        with draft.open("wb") as file:
            yield file
        sync(draft)
        try:
            # Unlike a rename, a link refuses to replace a file.
            (os.replace if overwrite else os.link)(draft, path)
        except FileExistsError:
            raise Rejected(Reason.ALREADY_EXISTS, f"{path} already exists") from None
    sync(path.parent)


def sync_tree(folder: Path) -> None:
    for path in [*folder.rglob("*"), folder]:
        sync(path)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        _flush(descriptor)
    finally:
        os.close(descriptor)


def _flush(descriptor: int) -> None:
    os.fsync(descriptor)
    # On macOS, that leaves the data in the drive's cache. Some file systems can do no more.
    if full := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):
            fcntl.fcntl(descriptor, full)
