"""A corpus as privacy units, to be sampled independently. Memory is bounded.

Nothing here may let one unit change what another contributes: there is no cap on the tokens, no
order, and no removal of copies between units.
"""

import hashlib
import json
import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from itertools import groupby, tee
from typing import Self

import torch
from torch import Tensor

from priorchain.member.batches import stream
from priorchain.member.batches.examples import Example
from priorchain.member.batches.spool import decoded, encoded, scratch_database, spooling
from priorchain.member.corpus import Corpus, Record, Tally, Text
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.privacy.budgets import Budget
from priorchain.member.progress import Progress
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import digest

log = logging.getLogger(__name__)

_TABLES = """
CREATE TABLE records (number INTEGER PRIMARY KEY, unit BLOB, content BLOB, UNIQUE (unit, content));
CREATE TABLE examples (record INT, size INT, data BLOB);
CREATE INDEX by_record ON examples (record);
CREATE TABLE taken (unit BLOB PRIMARY KEY);
CREATE VIEW owned AS SELECT * FROM records JOIN examples ON record = number WHERE unit NOT IN taken;
"""

# Examples, each with its unit. Those of one unit come together.
Sampled = Iterable[tuple[bytes | int, Example]]
# It asks its argument, once for each unit, whether that one takes part.
Sampler = Callable[[Callable[[], bool]], Sampled]


class Units:
    def __init__(
        self,
        model: LanguageModel,
        records: Iterable[Record],
        budget: Budget,
        tally: Tally | None = None,
    ) -> None:
        self._file = file = scratch_database(self)
        with spooling():
            file.executescript(_TABLES)
            for number, record in enumerate(records):
                self._add(model, number, record, tally)
            taken = budget.claim(file.execute("SELECT unit, content FROM records"))
            file.executemany("INSERT OR IGNORE INTO taken VALUES (?)", ((one,) for one in taken))
        counts = "SELECT count(DISTINCT unit), total(size), (SELECT count(*) FROM taken) FROM owned"
        self.count, self.tokens, self.left_out = map(int, file.execute(counts).fetchone())

    @classmethod
    def read(cls, model: LanguageModel, text: Corpus, budget: Budget, progress: Progress) -> Self:
        with progress("Reading the text", text.size) as advance:
            units = cls(model, text.records(advance), budget, text.tally)
        plan = budget.plan
        if units.left_out:
            cause = f"left out {units.left_out} records or units that another privacy budget has"
            if not units.count:
                raise Rejected(Reason.BAD_FILE, f"{cause}, and that is all: see --budget")
            log.warning("warning: %s", cause)
        if not units.count:
            raise text.nothing_found("text to learn")
        if units.count * plan.delta > 1:
            cause = f"δ = {plan.delta:g} would allow one of {units.count} units to leak outright"
            log.warning("warning: %s: lower --delta", cause)
        return units

    def sample(self, takes_part: Callable[[], bool]) -> Sampled:
        for (unit,) in self._file.execute("SELECT DISTINCT unit FROM records ORDER BY unit"):
            if takes_part():
                rows = self._file.execute("SELECT data FROM owned WHERE unit = ?", (unit,))
                yield from ((unit, decoded(data)) for (data,) in rows)

    def _add(self, model: LanguageModel, number: int, record: Record, tally: Tally | None) -> None:
        """Its keys come from its text and not its tokens, so they hold for every model."""
        whole = hashlib.sha256()

        def hashed(chunks: Iterable[str]) -> Iterator[str]:
            for chunk in chunks:  # a pipe can be read only once
                whole.update(chunk.encode())
                yield chunk

        if isinstance(record, Text):
            record = replace(record, chunks=hashed(record.chunks))
        else:
            fields = asdict(replace(record, source="", unit=""))
            whole.update(json.dumps(fields, sort_keys=True).encode())
        rows = (
            (number, len(one.tokens), encoded(one))
            for one in stream.examples_of(model, [record], tally)
        )
        self._file.executemany("INSERT INTO examples VALUES (?, ?, ?)", rows)
        content = digest("private-record/1", whole.digest())[:16]
        unit = digest("private-unit/1", record.unit)[:16] if record.unit else content
        self._file.execute(
            "INSERT OR IGNORE INTO records VALUES (?, ?, ?)", (number, unit, content)
        )


def count_units(records: Iterable[Record]) -> int:
    """Without tokenizing, and so with any copies of a record."""
    with closing(sqlite3.connect("")) as file, spooling():
        file.execute("CREATE TABLE units (name PRIMARY KEY)")
        names = ((record.unit or number,) for number, record in enumerate(records))
        return file.executemany("INSERT OR IGNORE INTO units VALUES (?)", names).rowcount


def sampler_of(units: Sequence[Sequence[Example]]) -> Sampler:
    """For simulations, which publish nothing."""
    return lambda takes_part: (
        (number, one) for number, unit in enumerate(units) if takes_part() for one in unit
    )


def summed_by_unit(
    sampled: Sampled,
    measure: Callable[[Iterable[Example]], Iterable[Tensor]],
) -> Iterator[Tensor]:
    """`measure` gives one tensor for each example, and may work on several at a time."""
    for_units, for_examples = tee(sampled)
    measured = measure(example for _, example in for_examples)
    pairs = zip((unit for unit, _ in for_units), measured, strict=True)
    for _, own in groupby(pairs, key=lambda pair: pair[0]):
        yield torch.as_tensor(sum(tensor for _, tensor in own))
