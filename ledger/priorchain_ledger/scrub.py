"""Reading whole tables, to find rows that are gone, and damage where nobody has yet looked."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from priorchain_ledger import records
from priorchain_ledger.hashing import sha256
from priorchain_ledger.records import KINDS, CurrentBank, Key, Progress, Record
from priorchain_ledger.statements import STATEMENTS
from priorchain_ledger.store import Store

# No block's result can depend on the absence of one of these, and they are most of the file.
_HISTORY = (
    records.BankStep,
    records.ClosedRound,
    records.Event,
    records.Head,
    records.PastBank,
    records.Payout,
    records.PriorUse,
    records.StoredBlock,
    records.StoredPrior,
)
STATE = [kind for kind in KINDS if kind not in _HISTORY]
_PAGE, _BULKY_PAGE = 1_000, 4


def scrub(store: Store, kinds: Iterable[type[Record]] = KINDS) -> None:
    """Raise `Damaged` at the first thing that is wrong."""
    for _ in scrub_steps(store, kinds):
        pass


def scrub_steps(store: Store, kinds: Iterable[type[Record]] = KINDS) -> Iterator[None]:
    """The same, a little at a time. No snapshot is held between steps."""
    for kind in kinds:
        _check_table(store, kind)
        yield from _check_rows(store, kind)
    yield from _check_banks(store)


def check_definitions(store: Store) -> None:
    """No checksum covers the SQL that defines the tables, so compare it with a new ledger's."""
    with TemporaryDirectory() as scratch, closing(Store(Path(scratch, "new.db"))) as new:
        expected, found = _definitions(new), _definitions(store)
    for name in {*expected, *found}:
        if found.get(name) != expected.get(name):
            raise store.damaged(f"the definition of {name!r:.60} has changed")
    with store.snapshot() as ledger:
        if ledger.select("PRAGMA integrity_check") != [("ok",)]:
            raise store.damaged("its pages are inconsistent")


def _definitions(store: Store) -> dict[str, Counter[str]]:
    """Their words and signs. Spaces, quotes and order vary with the libraries that wrote them."""
    with store.snapshot() as ledger:
        rows = ledger.select("SELECT name, type, tbl_name, sql FROM sqlite_master")
    return {
        str(row[0]): Counter(re.findall(r'\w+|[^\s"]', " ".join(map(str, row)))) for row in rows
    }


def _check_table(store: Store, kind: type[Record]) -> None:
    with store.snapshot() as ledger:
        # First, since paging relies on the order of the keys.
        if ledger.select(f'PRAGMA integrity_check("{kind.kind}")') != [("ok",)]:
            raise store.damaged(f"the pages or indexes of table {kind.kind} are inconsistent")
        if ledger.select(STATEMENTS[kind].sum_holds) != [(True,)]:
            raise store.damaged(f"table {kind.kind} has lost, gained or changed a row")


def _check_rows(store: Store, kind: type[Record]) -> Iterator[None]:
    after: Key = ()
    while True:
        with store.snapshot() as ledger:
            last = ledger.check_page(kind, after, _BULKY_PAGE if kind.is_bulky else _PAGE)
        yield
        if not last:
            return
        after = last


def _check_banks(store: Store) -> Iterator[None]:
    """A migrated ledger got its checksums late, so they may cover earlier damage."""
    after: Key = ()
    while True:
        with store.snapshot() as ledger:
            if not (found := ledger.scan(Progress, after=after, limit=1)):
                return
            bank = ledger.get(CurrentBank, found[0].schema)
        if bank is None or sha256(bank.data) != found[0].bank_id:
            raise store.damaged(f"the bank of {found[0].schema} does not match its id")
        after = found[0].key()
        yield
