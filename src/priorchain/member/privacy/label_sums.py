"""A classifier's records as privacy units, and their exact sums. Memory is bounded.

A record adds (FEATURE_SHARE × its feature, COUNT_SHARE) to the row of its label, which has length
1. All that one unit adds, to however many rows, is then clipped to length 1 together.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from priorchain.member.batches.spool import scratch_database, spooling
from priorchain.member.corpus import Labelled
from priorchain.member.privacy.counting import Hashed, other_keys, split_keys
from priorchain.member.privacy.mechanism import clipped
from priorchain.member.progress import Progress

COUNT_SHARE = 0.35
FEATURE_SHARE = math.sqrt(1 - COUNT_SHARE**2)
WINDOW = 4_096  # records in memory at a time

_TABLES = """
CREATE TABLE records (unit BLOB, content BLOB, label INT, others BLOB, text TEXT,
    UNIQUE (unit, content, label));
CREATE TABLE features (record INTEGER PRIMARY KEY, feature BLOB);
CREATE TABLE left_out (unit BLOB PRIMARY KEY);
CREATE VIEW encoded AS SELECT * FROM records JOIN features ON record = records.rowid;
"""

Matrix = NDArray[np.float64]
# It gives [texts, features], each of length 1. A text's feature must depend on that text alone.
Featurise = Callable[[Sequence[str]], NDArray[np.float32]]


@dataclass(frozen=True)
class Release:
    """All that a learner or a judge knows of the records."""

    labels: tuple[str, ...]
    sums: Matrix  # [labels, features + 1]; the last column has the counts
    deviation: float  # of the noise in each number


class LabelledUnits:
    def __init__(self, records: Iterable[tuple[Labelled, Sequence[int]]]) -> None:
        """From each record with the numbers of its labels. Exact copies count once."""
        self._file = scratch_database(self)
        with spooling():
            self._file.executescript(_TABLES)
            self._file.executemany(
                "INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?)", _rows(records)
            )

    @property
    def count(self) -> int:
        return int(self._file.execute("SELECT count(DISTINCT unit) FROM records").fetchone()[0])

    @property
    def records(self) -> int:
        return int(self._file.execute("SELECT count(*) FROM records").fetchone()[0])

    def keys(self) -> Iterator[bytes]:
        return (unit for (unit,) in self._file.execute("SELECT DISTINCT unit FROM records"))

    def claims(self) -> Iterator[tuple[bytes, bytes, list[bytes]]]:
        rows = self._file.execute("SELECT unit, content, others FROM records")
        return ((unit, content, split_keys(others)) for unit, content, others in rows)

    def leave_out(self, units: Iterable[bytes]) -> int:
        """Returns how many there were. `units` may be made from this very table, as it is read."""
        before = self.count
        with spooling():
            self._file.executemany("INSERT OR IGNORE INTO left_out VALUES (?)", zip(units))
            self._file.execute("DELETE FROM records WHERE unit IN left_out")
        return before - self.count

    def encode(self, featurise: Featurise, progress: Progress) -> None:
        rows = self._file.execute("SELECT rowid, text FROM records")
        with spooling(), progress("Encoding the records", self.records) as advance:
            while window := rows.fetchmany(WINDOW):
                numbers, texts = zip(*window, strict=True)
                features = (feature.tobytes() for feature in featurise(texts))
                encoded = zip(numbers, features, strict=True)
                self._file.executemany("INSERT INTO features VALUES (?, ?)", encoded)
                advance(len(window))

    def exact_sums(self, labels: int, features: int) -> Matrix:
        total = np.zeros((labels, features + 1))
        rows = self._file.execute("SELECT unit, label, feature FROM encoded ORDER BY unit")
        for _, records in groupby(rows, key=lambda row: row[0]):
            own: dict[int, Matrix] = {}
            for _, label, feature in records:
                vector = np.append(FEATURE_SHARE * np.frombuffer(feature, np.float32), COUNT_SHARE)
                own[label] = own.get(label, 0) + vector
            total[list(own)] += clipped(np.stack(list(own.values())), 1)
        return total

    def batches(self) -> Iterator[tuple[NDArray[np.float32], NDArray[np.int64]]]:
        """Features and their labels, for a member that has no privacy."""
        rows = self._file.execute("SELECT feature, label FROM encoded")
        while window := rows.fetchmany(WINDOW):
            features, labels = zip(*window, strict=True)
            flat = np.frombuffer(b"".join(features), np.float32)
            yield flat.reshape(len(window), -1), np.array(labels)


def _rows(records: Iterable[tuple[Labelled, Sequence[int]]]) -> Iterator[tuple[object, ...]]:
    for record, labels in records:
        hashed, others = Hashed(record), b"".join(other_keys(record))
        unit, content = hashed.unit_key, hashed.content_key
        yield from ((unit, content, label, others, record.prompt) for label in labels)
