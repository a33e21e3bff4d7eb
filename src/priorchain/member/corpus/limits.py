"""The limits on what is read, and the error for what cannot be."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from priorchain_ledger import Reason, Rejected

MAX_RECORD = 2**24  # characters
MAX_NOTEBOOK = 2**27  # characters, most of them images
MAX_DEPTH = 100
MAX_MESSAGES = 10_000
MAX_EXPANSION, FREE_EXPANSION = 500, 2**26  # times its compressed size, after this many bytes

TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"


class Unreadable(Rejected):
    def __init__(self, source: object, cause: str) -> None:
        super().__init__(Reason.BAD_FILE, f"cannot read {source}: {cause}")
        self.cause = cause


@dataclass(frozen=True)
class Flaw:
    """It stands in for a row that cannot be read, so that a reader can go on to the next."""

    cause: str  # it completes a sentence that begins with the row's place


@dataclass(frozen=True)
class Passed:
    """It stands in for a row that is no record, and no fault."""

    cause: str  # under which it is counted


PlacedRows = Iterator[tuple[str, Any]]  # each row, or its `Flaw`, with its place


def too_long(limit: int = MAX_RECORD) -> str:
    return f"is longer than the limit of {limit:,} characters"


def check_expansion(path: Path, *, stored: int, expanded: int) -> None:
    if expanded > FREE_EXPANSION + MAX_EXPANSION * stored:
        cause = f"it expands to more than {MAX_EXPANSION} times its size"
        raise Unreadable(path, f"{cause}: if that is right, save it without compression")


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        parents = [v.values() if type(v) is dict else v for v in level if type(v) in (dict, list)]
        if not parents:
            return False
        level = [child for parent in parents for child in parent]
    return True
