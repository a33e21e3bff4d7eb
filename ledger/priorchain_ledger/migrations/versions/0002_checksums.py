"""A checksum on each row, and their sum for each table."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from priorchain_ledger.checksums import checksum_for

revision = "0002"
down_revision = "0001"

TYPES = {"BIGINT": int, "BOOLEAN": int, "TEXT": str, "BLOB": bytes}


def upgrade() -> None:
    tables = set(sa.inspect(op.get_bind()).get_table_names()) - {"alembic_version"}
    op.create_table(
        "checksum_sum",
        sa.Column("kind", sa.Text(), primary_key=True),
        sa.Column("total", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    for table in sorted(tables):
        _add_checksums(op.get_bind().connection, table)


def _add_checksums(database: Any, table: str) -> None:
    columns = database.execute("SELECT name, type FROM pragma_table_info(?)", [table]).fetchall()
    checksum = checksum_for([TYPES[kind] for _, kind in columns])
    database.create_function(f"checksum_{table}", len(columns), lambda *row: checksum(row))
    row = ", ".join(f'"{name}"' for name, _ in columns)
    op.execute(f'ALTER TABLE "{table}" ADD COLUMN checksum BIGINT NOT NULL DEFAULT 0')
    op.execute(f'UPDATE "{table}" SET checksum = checksum_{table}({row})')
    op.execute(
        f"INSERT INTO checksum_sum SELECT '{table}', ifnull(sum(checksum), 0) FROM \"{table}\""
    )
