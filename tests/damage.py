"""Changing a ledger behind its node's back."""

import sqlite3
from contextlib import closing

from priorchain_ledger.records import KINDS
from priorchain_ledger.store import Store


def edit(path, *statements):
    """As a failing disk might: the checksums stay as they were."""
    with closing(sqlite3.connect(path)) as database, database:
        for statement in statements:
            database.execute(statement)


def downgrade(path):
    """To the layout of release 0.1, which has no checksums."""
    edit(
        path,
        *(f'ALTER TABLE "{kind.kind}" DROP COLUMN checksum' for kind in KINDS),
        "DROP TABLE checksum_sum",
        "UPDATE alembic_version SET version_num = '0001'",
    )


def forge(path, statement):
    """As a liar would: with checksums to match."""
    downgrade(path)
    edit(path, statement)
    Store(path).close()
