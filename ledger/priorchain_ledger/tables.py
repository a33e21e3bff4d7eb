"""One table for each kind of record. A test holds the migrations to this layout."""

from dataclasses import fields
from typing import Any

import sqlalchemy as sa

from priorchain_ledger import records
from priorchain_ledger.records import KINDS, Record
from priorchain_ledger.values import Address, Amount

_COLUMN_TYPES: dict[object, Any] = {
    Address: sa.Text,
    Amount: sa.BigInteger,
    bool: sa.Boolean,
    bytes: sa.LargeBinary,
    int: sa.BigInteger,
    str: sa.Text,
}

METADATA = sa.MetaData()


def _table(kind: type[Record]) -> sa.Table:
    columns = [sa.Column(f.name, _COLUMN_TYPES[f.type], nullable=False) for f in fields(kind)]
    columns.append(sa.Column("checksum", sa.BigInteger, nullable=False))
    key = sa.PrimaryKeyConstraint(*kind.key_names())
    return sa.Table(kind.kind, METADATA, *columns, key, sqlite_with_rowid=kind.is_bulky)


TABLES = {kind: _table(kind) for kind in KINDS}
sa.Index("seat_by_address", TABLES[records.Seat].c.address)
sa.Index("block_by_use", *TABLES[records.StoredBlock].c["has_transactions", "height"])
# It covers the creator, which can then be read without the definition's half megabyte.
sa.Index("definition_by_schema", *TABLES[records.Definition].c["schema", "creator"])
# Pruning goes by these.
sa.Index("event_by_height", TABLES[records.Event].c.height)
sa.Index("payout_by_height", TABLES[records.Payout].c.height)
sa.Index("prior_use_by_height", TABLES[records.PriorUse].c.height)
sa.Index("bank_step_by_aggregate", *TABLES[records.BankStep].c["aggregate_id", "schema"])
sa.Index("receipt_by_height", TABLES[records.Receipt].c.height, sqlite_where=sa.text("expires > 0"))

# The sum of each table's checksums. It shows a row that is missing, or has gone back in time.
sa.Table(
    "checksum_sum",
    METADATA,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("total", sa.BigInteger, nullable=False),
    sqlite_with_rowid=False,
)
