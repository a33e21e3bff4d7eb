import random
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

from priorchain_ledger import Damaged, Fault
from priorchain_ledger.checksums import checksum_for
from priorchain_ledger.records import KINDS, CurrentBank, Deadline, Holding, Nonce
from priorchain_ledger.scrub import STATE, scrub
from priorchain_ledger.store import Store
from tests.damage import edit

FIRST_RELEASE = Path(__file__).parents[1] / "compatibility/0.1/embedded/ledger.db"


@pytest.fixture
def old(tmp_path):
    return Path(shutil.copy(FIRST_RELEASE, tmp_path / "a 100% #odd? name.db"))


@pytest.fixture
def store(old):
    with closing(Store(old)) as migrated:
        yield migrated


def everything(store):
    with store.snapshot() as ledger:
        return [ledger.scan(kind) for kind in KINDS]


def test_the_checksum_is_the_one_that_ledgers_hold():
    assert checksum_for([str, bytes, int, bool])(("é", b"\x00\xff", -7, True)) == 1013086172


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        (Holding, "amount = amount + 1"),
        (Holding, "owner = owner || 'x'"),
        (Holding, "amount = 'text'"),
        (Holding, "owner = owner || CAST(x'ff' AS TEXT)"),
        (CurrentBank, "data = zeroblob(length(data))"),
        (CurrentBank, "data = 7"),
    ],
)
def test_a_changed_row_is_not_given_out_and_then_nothing_else_is(store, kind, change):
    edit(store.path, f"UPDATE {kind.kind} SET {change}")
    with store.snapshot() as ledger:
        assert ledger.scan(Nonce)
        for read in (kind, Nonce):
            with pytest.raises(Damaged, match=f"table {kind.kind}|not UTF-8"):
                ledger.scan(read)
        assert ledger.head().height
    with pytest.raises(Damaged):
        store.commit({Deadline: {(1, "a"): Deadline(1, "a")}})


@pytest.mark.slow
def test_a_scrub_finds_a_lost_row_in_every_table(store, tmp_path):
    scrub(store)
    for kind, rows in zip(KINDS, everything(store), strict=True):
        if rows:
            store.copy_to(copy := tmp_path / f"{kind.kind}.db")
            is_first = " AND ".join(f'"{name}" = ?' for name in kind.key_names())
            with closing(sqlite3.connect(copy)) as database, database:
                database.execute(f'DELETE FROM "{kind.kind}" WHERE {is_first}', rows[0].key())
            with (
                Store.reading(copy) as damaged,
                pytest.raises(Damaged, match=f"table {kind.kind} "),
            ):
                scrub(damaged)


def test_a_scrub_follows_commits_and_finds_a_row_that_has_gone_back(store):
    edit(store.path, "CREATE TABLE kept AS SELECT * FROM nonce")
    with store.snapshot() as ledger:
        first, second, *_ = ledger.scan(Nonce)
    store.commit({Nonce: {first.key(): Nonce(first.signer, 99), second.key(): None, ("x",): None}})
    scrub(store)
    edit(store.path, f"REPLACE INTO nonce SELECT * FROM kept WHERE signer = '{first.signer}'")
    with pytest.raises(Damaged, match="table nonce"):
        scrub(store, STATE)


@pytest.mark.slow
def test_a_flipped_bit_anywhere_in_the_file_is_found_or_changes_no_record(store, tmp_path):
    expected, chance, found = everything(store), random.Random(0), 0
    store.copy_to(tmp_path / "whole.db")
    whole = (tmp_path / "whole.db").read_bytes()
    used = [index for index, byte in enumerate(whole) if byte]
    for trial in range(60):
        data = bytearray(whole)
        data[chance.choice(used)] ^= 1 << chance.randrange(8)
        (copy := tmp_path / f"{trial}.db").write_bytes(data)
        records = None
        with suppress(Fault), Store.reading(copy) as flipped:
            scrub(flipped)
            records = everything(flipped)
        assert records in (None, expected)
        found += records is None
    assert found > 40


def test_a_bank_that_was_damaged_before_the_migration_is_found(old):
    edit(old, "UPDATE current_bank SET data = zeroblob(length(data))")
    with closing(Store(old)) as store, pytest.raises(Damaged, match="does not match its id"):
        scrub(store, STATE)


def test_reading_an_older_ledger_leaves_it_as_it_is(old):
    with Store.reading(old) as store:
        read = everything(store)
    assert old.read_bytes() == FIRST_RELEASE.read_bytes()
    with closing(Store(old)) as migrated:
        assert everything(migrated) == read
    with Store.reading(old) as store, pytest.raises(Fault, match="readonly"):
        store.commit({Deadline: {(1, "a"): Deadline(1, "a")}})


def test_commits_ask_for_a_full_sync(store):
    with store.snapshot() as ledger:
        assert ledger.select("PRAGMA fullfsync") == [(1,)]
