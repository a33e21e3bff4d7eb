"""Users' text: files and folders, read as one document per file."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from priorchain.chain.files import read_text
from priorchain_ledger import Reason, Rejected

log = logging.getLogger(__name__)


def find_files(paths: Iterable[Path]) -> list[Path]:
    """Each named file, and the text files under each named folder, in a fixed order."""
    files: list[Path] = []
    for path in paths:
        if not path.exists():
            raise Rejected(Reason.BAD_FILE, f"there is no file or folder {path}")
        files += _walk(path) if path.is_dir() else [path]
    return list(dict.fromkeys(files))


def read_document(path: Path) -> str:
    """UTF-8, with or without a byte-order mark, and with any kind of line end."""
    text = read_text(path)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        cause = f"line {line} has a NUL byte, so it is binary or UTF-16, not UTF-8 text"
        raise Rejected(Reason.BAD_FILE, f"cannot read {path}: {cause}")
    return text.rstrip()  # how a file ends depends on the editor


def read_documents(paths: Iterable[Path]) -> list[str]:
    paths = list(paths)
    documents = [text for text in map(read_document, find_files(paths)) if text]
    if not documents:
        raise Rejected(Reason.BAD_FILE, f"there is no text in {', '.join(map(str, paths))}")
    return documents


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__pycache__":
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path)
        elif path.is_file() and _is_binary(path):
            log.warning("skipping %s: it has NUL bytes, so it is binary or UTF-16", path)
        elif path.is_file():
            yield path


def _is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\0" in file.read(8192)
