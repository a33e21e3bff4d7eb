"""Changing a ledger behind its node's back."""

import sqlite3
from contextlib import closing
from pathlib import Path

from priorchain_ledger.records import KINDS
from priorchain_ledger.statements import STATEMENTS
from priorchain_ledger.store import Store

FIRST_RELEASE = Path(__file__).parent / "compatibility/0.1/embedded/ledger.db"


def edit(path, *statements):
    """As a failing disk might: the checksums stay as they were."""
    with closing(sqlite3.connect(path)) as database, database:
        for statement in statements:
            database.execute(statement)


def forge(path, statement):
    """As a liar would: with checksums to match."""
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)
        for kind in KINDS:
            checksum, table = STATEMENTS[kind].checksum, f'"{kind.kind}"'
            database.create_function(f"of_{kind.kind}", -1, lambda *row, f=checksum: f(row))
            names = ", ".join(f'"{name}"' for name in kind.__annotations__)
            database.execute(f"UPDATE {table} SET checksum = of_{kind.kind}({names})")
            total = f"SELECT ifnull(sum(checksum), 0) FROM {table}"
            database.execute(f"REPLACE INTO checksum_sum VALUES (?, ({total}))", [kind.kind])


def downgrade(path):
    """To the layout of release 0.1, without what that has no place for."""
    with closing(Store(path)) as store, store.snapshot() as ledger:
        rows = {kind: ledger.scan(kind) for kind in KINDS}
    with closing(sqlite3.connect(f"{FIRST_RELEASE.as_uri()}?immutable=1", uri=True)) as first:
        layout = [sql for (sql,) in first.execute("SELECT sql FROM sqlite_master") if sql]
    path.unlink()
    edit(path, *layout, "INSERT INTO alembic_version VALUES ('0001')")
    with closing(sqlite3.connect(path)) as database, database:
        for kind, records in rows.items():
            columns = database.execute("SELECT name FROM pragma_table_info(?)", [kind.kind])
            if names := [name for (name,) in columns]:
                insert = f'INSERT INTO "{kind.kind}" VALUES ({", ".join("?" * len(names))})'
                database.executemany(insert, ([getattr(r, n) for n in names] for r in records))
