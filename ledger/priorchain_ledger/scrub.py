"""Reading whole tables, to find rows that are gone, and damage where nobody has yet looked."""

from collections.abc import Iterable, Iterator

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
