"""Examples on disk, so that memory does not grow with the text."""

import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from priorchain.member.batches.examples import Example
from priorchain_ledger import Reason, Rejected


def scratch_database(owner: object) -> sqlite3.Connection:
    """A temporary SQLite file, which has no name and goes with its owner or with the process."""
    database = sqlite3.connect("", check_same_thread=False)
    weakref.finalize(owner, database.close)
    return database


@contextmanager
def spooling() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        cause = f"cannot keep the text in a temporary file ({error}): see TMPDIR"
        raise Rejected(Reason.BAD_FILE, cause) from error


def encoded(example: Example) -> bytes:
    packed = 2 * np.array((*example.tokens, 0)) + (*example.learned, example.has_answer)
    return bytes(packed.astype("<u4").tobytes())


def decoded(data: bytes) -> Example:
    tokens, marks = np.divmod(np.frombuffer(data, "<u4"), 2)
    *learned, has_answer = marks.astype(bool).tolist()
    return Example(tuple(tokens[:-1].tolist()), tuple(learned), has_answer)
