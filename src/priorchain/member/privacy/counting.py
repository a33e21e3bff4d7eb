"""How many privacy units some records have. It takes no model."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import asdict, replace

from priorchain.member.corpus import Record, Text
from priorchain_ledger.hashing import digest


class Hashed:
    """A record, with keys that come from its text and not its tokens, and so suit every model.

    A long text is hashed as it is read, since a pipe can be read only once. So read `record` to
    its end before asking for a key.
    """

    def __init__(self, record: Record) -> None:
        self._whole, self.record = hashlib.sha256(), record
        if isinstance(record, Text):
            self.record = replace(record, chunks=self._hashing(record.chunks))
        else:
            fields = asdict(replace(record, source="", unit=""))
            self._whole.update(json.dumps(fields, sort_keys=True).encode())

    @property
    def content_key(self) -> bytes:
        return digest("private-record/1", self._whole.digest())[:16]

    @property
    def unit_key(self) -> bytes:
        return unit_key(self.record.unit) if self.record.unit else self.content_key

    def _hashing(self, chunks: Iterable[str]) -> Iterator[str]:
        for chunk in chunks:
            self._whole.update(chunk.encode())
            yield chunk


def unit_key(unit: str) -> bytes:
    return digest("private-unit/1", unit)[:16]


class UnitCounter:
    """Memory is bounded: the keys wait in a temporary file."""

    def __init__(self) -> None:
        self._file, self.count = sqlite3.connect(""), 0
        self._file.execute("CREATE TABLE units (key PRIMARY KEY)")

    def add(self, hashed: Hashed) -> None:
        added = self._file.execute("INSERT OR IGNORE INTO units VALUES (?)", (hashed.unit_key,))
        self.count += added.rowcount

    def close(self) -> None:
        self._file.close()


def count_units(records: Iterable[Record]) -> int:
    with closing(UnitCounter()) as counter:
        for hashed in map(Hashed, records):
            if isinstance(hashed.record, Text):
                sum(map(len, hashed.record.chunks))
            counter.add(hashed)
        return counter.count
