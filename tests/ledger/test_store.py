import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st

from priorchain_ledger import Fault
from priorchain_ledger.hashing import record_digest, writes_digest
from priorchain_ledger.ledger import Ledger
from priorchain_ledger.records import Deadline, Event, Receipt
from priorchain_ledger.store import Store
from priorchain_ledger.tables import METADATA


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with closing(Store(tmp_path_factory.mktemp("store") / "ledger.db")) as opened:
        with opened.snapshot() as committed:
            draft = Ledger(committed)
            for sequence in range(0, 8, 2):
                draft.put(Event("a", sequence, b"old"))
        opened.commit(draft.writes)
        yield opened


def test_the_migrations_give_the_tables_that_the_records_describe(store):
    with store.engine.connect() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, METADATA) == []
        for name, table in METADATA.tables.items():
            found = connection.dialect.get_pk_constraint(connection, name)
            assert found["constrained_columns"] == table.primary_key.columns.keys()
            options = sa.inspect(connection).get_table_options(name)
            assert options.get("sqlite_with_rowid", True) == table.kwargs["sqlite_with_rowid"]


def change(draft, event, is_put, is_undone):
    draft.put(event) if is_put else draft.delete(Event, *event.key())
    if is_undone:
        raise KeyError


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 8), st.booleans(), st.booleans())),
    st.integers(1, 6),
)
def test_a_draft_reads_like_a_dictionary(store, changes, limit):
    with store.snapshot() as committed:
        draft, naive = Ledger(committed), {e.key(): e for e in committed.scan(Event)}
        for schema, sequence, is_put, is_undone in changes:
            event = Event(schema, sequence, b"new")
            with suppress(KeyError):
                draft.atomically(change, draft, event, is_put, is_undone)
                naive[event.key()] = event if is_put else None
            assert draft.get(Event, schema, sequence) == naive.get(event.key())
        for prefix in [(), ("a",), ("a", 2)]:
            expected = [naive[k] for k in sorted(naive) if k[: len(prefix)] == prefix and naive[k]]
            assert draft.scan(Event, *prefix, limit=limit) == expected[:limit]


def test_a_snapshot_does_not_see_a_later_commit(store):
    with store.snapshot() as early:
        assert early.scan(Deadline) == []
        store.commit({Deadline: {(1, "a"): Deadline(1, "a")}})
        assert early.scan(Deadline) == []
    with store.snapshot() as late:
        assert late.scan(Deadline) == [Deadline(1, "a")]


def test_a_ledger_from_a_newer_version_is_refused(tmp_path):
    Store(tmp_path / "ledger.db").close()
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Fault, match="newer Priorchain"):
        Store(tmp_path / "ledger.db")


def test_a_file_that_is_no_ledger_is_refused_and_left_alone(tmp_path):
    (tmp_path / "ledger.db").write_text("notes" * 100)
    with pytest.raises(Fault, match="not a database"):
        Store(tmp_path / "ledger.db")
    assert (tmp_path / "ledger.db").read_text() == "notes" * 100


def test_the_hash_of_writes_ignores_their_order_and_nothing_else():
    first, second = Event("a", 1, b"x"), Event("a", 2, b"y")

    def hashed(*events):
        return writes_digest({Event: {event.key(): event for event in events}})

    assert hashed(first, second) == hashed(second, first)
    others = [
        hashed(first),
        hashed(first, Event("a", 2, b"z")),
        writes_digest({Event: {("a", 1): None}}),
    ]
    assert len({hashed(first, second), hashed(), *others}) == 5


def test_rewording_a_receipt_changes_no_hash():
    assert record_digest(Receipt(b"1", 1, 0, "X", "old")) == record_digest(
        Receipt(b"1", 1, 0, "X", "new")
    )
    assert record_digest(Receipt(b"1", 1, 0, "X")) != record_digest(Receipt(b"1", 1, 0, "Y"))


def test_several_ledgers_can_be_created_at_once(tmp_path):
    with ThreadPoolExecutor(4) as threads:
        stores = list(threads.map(Store, [tmp_path / f"{number}.db" for number in range(4)]))
    for store in stores:
        assert "holding" in sa.inspect(store.engine).get_table_names()
        store.close()


def test_steps_nest_and_each_undoes_only_its_own(store):
    def outer(draft, fails):
        draft.put(Event("n", 1, b"outer"))
        draft.atomically(change, draft, Event("n", 2, b"kept"), True, False)
        with suppress(KeyError):
            draft.atomically(change, draft, Event("n", 1, b"undone"), True, True)
        change(draft, Event("n", 3, b"last"), True, fails)

    for fails, expected in [(False, [b"outer", b"kept", b"last"]), (True, [])]:
        with store.snapshot() as committed:
            draft = Ledger(committed)
            with suppress(KeyError):
                draft.atomically(outer, draft, fails)
            assert [event.data for event in draft.scan(Event, "n")] == expected
            assert len(draft.writes[Event]) == len(expected)
