"""A list of the SHA-256 of each file in a folder, which `sha256sum --check` reads too."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from priorchain_ledger import Fault

FILE = "SHA256SUMS"
_MAX_BYTES = 2**26


def write(folder: Path) -> None:
    (folder / FILE).write_bytes(b"".join(_line(folder, name) for name in _names_in(folder)))


def check(folder: Path, required: Iterable[str]) -> None:
    """Files that are not listed, such as a file manager's, make no difference."""
    with (folder / FILE).open("rb") as stream:
        lines = stream.read(_MAX_BYTES).splitlines(keepends=True)
    listed, present = set(), _names_in(folder)
    for line in lines:
        name = line.partition(b"  ")[2].removesuffix(b"\n").decode(errors="replace")
        if name not in present:
            raise Fault(f"{FILE} lists {name!r:.80}, which is missing")
        if line != _line(folder, name):
            raise Fault(f"{name} does not match its hash in {FILE}")
        listed.add(name)
    if unlisted := set(required) - listed:
        raise Fault(f"{FILE} does not list {min(unlisted)}")


def _names_in(folder: Path) -> dict[str, None]:
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return dict.fromkeys(file.relative_to(folder).as_posix() for file in files)


def _line(folder: Path, name: str) -> bytes:
    with (folder / name).open("rb") as stream:
        return f"{hashlib.file_digest(stream, 'sha256').hexdigest()}  {name}\n".encode()
