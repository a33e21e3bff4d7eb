"""A corpus as privacy units, to be sampled independently. Memory is bounded.

Nothing here may let one unit change what another contributes: there is no cap on the tokens, no
order, and no removal of copies between units. A record that cannot be used is dropped alone.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Self

from priorchain.member.batches import stream
from priorchain.member.batches.examples import Example
from priorchain.member.batches.spool import decoded, encoded, scratch_database, spooling
from priorchain.member.corpus import Corpus, Record, Tally
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.privacy.budgets import Budget
from priorchain.member.privacy.counting import Hashed, other_keys, require_small_delta, split_keys
from priorchain.member.progress import Progress
from priorchain_ledger import Reason, Rejected

log = logging.getLogger(__name__)

_TABLES = """
CREATE TABLE records (number INTEGER PRIMARY KEY, unit BLOB, content BLOB, UNIQUE (unit, content));
CREATE TABLE keys (unit BLOB, content BLOB, others BLOB);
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
        self, model: LanguageModel, records: Iterable[Record], budget: Budget, tally: Tally
    ) -> None:
        self._file = file = scratch_database(self)
        with spooling():
            file.executescript(_TABLES)
            for number, record in enumerate(records):
                self._add(model, number, record, tally)
            keys = file.execute("SELECT unit, content, others FROM keys")
            taken = budget.claim(
                (unit, content, split_keys(others)) for unit, content, others in keys
            )
            file.executemany("INSERT OR IGNORE INTO taken VALUES (?)", ((one,) for one in taken))
        counts = "SELECT count(DISTINCT unit), total(size), (SELECT count(*) FROM taken) FROM owned"
        self.count, self.tokens, self.left_out = map(int, file.execute(counts).fetchone())

    @classmethod
    def read(
        cls,
        model: LanguageModel,
        text: Corpus,
        budget: Budget,
        progress: Progress,
        *,
        is_start: bool,
    ) -> Self:
        """Only at the start may it refuse. To stop later would show what the records had become."""
        with progress("Reading the text", text.size) as advance:
            units = cls(model, text.records(advance), budget, text.tally)
        if units.left_out:
            cause = f"left out {units.left_out} records or units that another privacy budget has"
            if is_start and not units.count:
                raise Rejected(Reason.BAD_FILE, f"{cause}, and that is all: see --budget")
            log.warning("warning: %s", cause)
        if is_start and not units.count:
            raise text.nothing_found("text to learn")
        require_small_delta(units.count, budget.plan.delta, is_start=is_start)
        return units

    def sample(self, takes_part: Callable[[], bool]) -> Sampled:
        for (unit,) in self._file.execute("SELECT DISTINCT unit FROM records ORDER BY unit"):
            if takes_part():
                rows = self._file.execute("SELECT data FROM owned WHERE unit = ?", (unit,))
                yield from ((unit, decoded(data)) for (data,) in rows)

    def _add(self, model: LanguageModel, number: int, record: Record, tally: Tally) -> None:
        hashed = Hashed(record)
        examples = stream.examples_of(model, [hashed.record], tally)
        rows = ((number, len(one.tokens), encoded(one)) for one in examples)
        try:
            self._file.executemany("INSERT INTO examples VALUES (?, ?, ?)", rows)
        except Rejected as refusal:  # without a row in `records`, its examples are never read
            tally.drop_flawed("the model cannot take", str(refusal))
            return
        unit, content = hashed.unit_key, hashed.content_key
        self._file.execute(
            "INSERT OR IGNORE INTO records VALUES (?, ?, ?)", (number, unit, content)
        )
        others = b"".join(other_keys(record))
        self._file.execute("INSERT INTO keys VALUES (?, ?, ?)", (unit, content, others))


def sampler_of(units: Sequence[Sequence[Example]]) -> Sampler:
    """For simulations, which publish nothing."""
    return lambda takes_part: (
        (number, one) for number, unit in enumerate(units) if takes_part() for one in unit
    )
