"""Reading users' files with clear errors, and writing files that survive a crash."""

import os
import tempfile
from pathlib import Path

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
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        draft = Path(scratch, path.name)
        draft.touch(mode=mode)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        try:
            # Unlike a rename, a link refuses to replace a file.
            (os.replace if overwrite else os.link)(draft, path)
        except FileExistsError:
            raise Rejected(Reason.ALREADY_EXISTS, f"{path} already exists") from None
    _sync(path.parent)


def sync_tree(folder: Path) -> None:
    for path in [*folder.rglob("*"), folder]:
        _sync(path)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
