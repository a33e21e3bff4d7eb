"""How many privacy units some records have. It takes no model."""

import hashlib
import json
import logging
import math
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace

from priorchain.member.corpus import Chat, Labelled, Record, Text
from priorchain.member.corpus.cells import MOST_ZEROS
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import digest

log = logging.getLogger(__name__)

KEY_BYTES = 16


class Hashed:
    """A record, with keys that come from its text and not its tokens, and so suit every model.

    A long text is hashed as it is read, since a pipe can be read only once. So read `record` to
    its end before asking for a key.
    """

    def __init__(self, record: Record) -> None:
        self._whole, self.record = hashlib.sha256(), record
        if isinstance(record, Text):
            self.record = replace(record, chunks=self._hashing(record.chunks))
        elif isinstance(record, Labelled):  # a ticket that is labelled again is the same ticket
            self._whole.update(record.prompt.encode())
        else:
            fields = vars(record) | {"source": "", "unit": ""}
            del fields["formerly"]
            self._whole.update(json.dumps(fields, sort_keys=True).encode())

    @property
    def content_key(self) -> bytes:
        return digest("private-record/1", self._whole.digest())[:KEY_BYTES]

    @property
    def unit_key(self) -> bytes:
        return unit_key(self.record.unit) if self.record.unit else self.content_key

    def _hashing(self, chunks: Iterable[str]) -> Iterator[str]:
        for chunk in chunks:
            self._whole.update(chunk.encode())
            yield chunk


def unit_key(unit: str) -> bytes:
    return digest("private-unit/1", unit)[:KEY_BYTES]


def other_keys(record: Record) -> list[bytes]:
    """What else a budget may know the record's unit by."""
    return [*_other_names(record), *map(_content_key, record.formerly)]


def _content_key(record: Record) -> bytes:
    hashed = Hashed(record)
    if isinstance(hashed.record, Text):
        sum(map(len, hashed.record.chunks))
    return hashed.content_key


def _other_names(record: Record) -> list[bytes]:
    if isinstance(record, Text) and record.path:  # a file is one unit, however it is edited
        return [digest("private-file/1", os.fsencode(os.path.realpath(record.path)))[:KEY_BYTES]]
    if re.fullmatch(r"-?[0-9]+", record.unit):  # release 0.2 took 7 and 7.0 for two customers
        return [unit_key(f"{record.unit}.{'0' * zeros}") for zeros in range(1, MOST_ZEROS + 1)]
    if isinstance(record, Labelled) and not record.unit:  # as an adapter reads the same row
        turns = {"user": record.prompt, "assistant": record.completion}
        chat = Chat(tuple({"role": role, "content": said} for role, said in turns.items()), (1,))
        return [Hashed(chat).content_key]
    return []


def split_keys(keys: bytes) -> list[bytes]:
    return [keys[at : at + KEY_BYTES] for at in range(0, len(keys), KEY_BYTES)]


def require_small_delta(units: int, delta: float, *, is_start: bool) -> None:
    """Only at the start may it refuse. To stop later would show what the records had become."""
    if units * delta <= 1:
        return
    enough = 10.0 ** -math.ceil(math.log10(10 * units))
    cause = (
        f"δ = {delta:g} would allow one of {units} units to leak outright: "
        f"--delta {enough:g} would do"
    )
    if is_start:
        raise Rejected(Reason.BAD_ARGUMENT, cause)
    log.warning("warning: %s", cause)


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
