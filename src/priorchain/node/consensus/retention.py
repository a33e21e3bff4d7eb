"""How much history a pruning node keeps."""

from bisect import bisect_left
from dataclasses import dataclass

from priorchain_ledger.history import earliest_height
from priorchain_ledger.records import Head
from priorchain_ledger.store import Snapshot


@dataclass(frozen=True)
class Retention:
    """A block stays while it is among the last `blocks`, or is at most `ms` older than the last."""

    blocks: int
    ms: int | None = None

    def first_kept(self, ledger: Snapshot) -> int:
        head = ledger.head()
        older = range(earliest_height(ledger), head.height - self.blocks + 1)
        if self.ms is None:
            return older.start + len(older)
        return older.start + bisect_left(
            older, head.time - self.ms, key=lambda height: ledger.scan(Head, height)[0].time
        )
