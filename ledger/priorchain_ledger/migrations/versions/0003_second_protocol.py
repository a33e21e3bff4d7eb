"""The records of protocol 2, an expiry on receipts, and a serial number on payouts."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from priorchain_ledger.checksums import checksum_for

revision = "0003"
down_revision = "0002"

TEXT, INT, BLOB, BOOL = sa.Text(), sa.BigInteger(), sa.LargeBinary(), sa.Boolean()


def upgrade() -> None:
    _create("era", 1, version=INT, since=INT)
    _create("absence", 1, public_key=BLOB, since=INT)
    _create("jail", 1, owner=TEXT, public_key=BLOB, height=INT)
    _create(
        "charter",
        1,
        schema=TEXT,
        admins=TEXT,
        approvals=INT,
        window_ms=INT,
        interval_ms=INT,
        grace_ms=INT,
        proposals=INT,
        superseded=INT,
        named=INT,
    )
    _create("admission", 3, schema=TEXT, role=INT, address=TEXT, allowed=BOOL)
    _create(
        "proposal",
        2,
        schema=TEXT,
        number=INT,
        change=BLOB,
        height=INT,
        expires=INT,
        approvals=INT,
        approvers=TEXT,
        enacted=INT,
    )
    _create("approved", 2, schema=TEXT, place=INT, number=INT)
    _create("grace", 1, schema=TEXT, lacking=INT)
    _create("excused", 2, schema=TEXT, address=TEXT)
    _add_field(
        "payout",
        5,
        "serial",
        address=TEXT,
        height=INT,
        schema=TEXT,
        cause=INT,
        serial=INT,
        round=INT,
        amount=INT,
    )
    _add_field(
        "receipt",
        1,
        "expires",
        transaction_id=BLOB,
        height=INT,
        fee=INT,
        reason=TEXT,
        message=TEXT,
        expires=INT,
    )


def _create(table: str, key_length: int, /, **types: Any) -> None:
    columns = [sa.Column(name, kind, nullable=False) for name, kind in types.items()]
    checksum = sa.Column("checksum", INT, nullable=False)
    key = sa.PrimaryKeyConstraint(*list(types)[:key_length])
    op.create_table(table, *columns, checksum, key, sqlite_with_rowid=False)
    op.execute(f"INSERT OR IGNORE INTO checksum_sum VALUES ('{table}', 0)")


def _add_field(table: str, key_length: int, added: str, /, **types: Any) -> None:
    """It is 0 in every row. Checksums move by the difference, so a damaged row stays noticed."""
    op.rename_table(table, "earlier")
    _create(table, key_length, **types)
    before = _checksum(f"{table}_before", {n: kind for n, kind in types.items() if n != added})
    after = _checksum(f"{table}_after", types)
    rows = f'(SELECT *, 0 AS "{added}" FROM earlier)'
    names = ", ".join(f'"{name}"' for name in types)
    op.execute(f"INSERT INTO {table} SELECT {names}, checksum + {after} - {before} FROM {rows}")
    new, old = (f"(SELECT ifnull(sum(checksum), 0) FROM {name})" for name in (table, "earlier"))
    op.execute(f"UPDATE checksum_sum SET total = total + {new} - {old} WHERE kind = '{table}'")
    op.drop_table("earlier")


def _checksum(function: str, types: dict[str, Any]) -> str:
    """The SQL for the checksum of a row with these columns."""
    checksum = checksum_for([kind.python_type for kind in types.values()])
    database: Any = op.get_bind().connection
    database.create_function(function, len(types), lambda *row: checksum(row))
    names = ", ".join(f'"{name}"' for name in types)
    return f"{function}({names})"
