"""The hashes of every item that a member's text has had, and so may have trained on."""

import hashlib
import sqlite3
import weakref
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from priorchain_ledger import Reason, Rejected

_TABLES = """
CREATE TABLE IF NOT EXISTS seen (key BLOB PRIMARY KEY, is_first INT) WITHOUT ROWID;
PRAGMA user_version = 1;
"""


class SeenItems:
    def __init__(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(file, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        try:
            self._database.executescript(_TABLES)
        except sqlite3.DatabaseError as error:
            cause = (
                f"cannot read {file} ({error}): delete it, and all the text counts as trained on"
            )
            raise Rejected(Reason.BAD_FILE, cause) from error

    @property
    def items(self) -> int:
        return int(self._database.execute("SELECT total(is_first) FROM seen").fetchone()[0])

    def add(self, keys: Sequence[str]) -> bool:
        """Note one item. Returns whether none of its keys had been seen."""
        hashes = dict.fromkeys(hashlib.sha256(key.encode()).digest()[:12] for key in keys)
        rows = [(one, not at) for at, one in enumerate(hashes)]
        added = self._database.executemany("INSERT OR IGNORE INTO seen VALUES (?, ?)", rows)
        return added.rowcount == len(rows)

    def forget_all(self) -> None:
        self._database.execute("DELETE FROM seen")

    def noting(self) -> AbstractContextManager[object]:
        """All that is added inside is kept, or none of it."""
        return self._database

    def commit(self) -> None:
        self._database.commit()
