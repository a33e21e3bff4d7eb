"""The records of protocol 3: who funded each schema, and whether it is closed."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

TEXT, INT = sa.Text(), sa.BigInteger()


def upgrade() -> None:
    _create("life", ["schema"], schema=TEXT, funders=INT, replaced_in=INT, closed=INT)
    _create("funding", ["schema", "address"], schema=TEXT, address=TEXT, amount=INT)
    op.create_index("definition_by_schema", "definition", ["schema", "creator"])


def _create(table: str, key: list[str], /, **types: Any) -> None:
    typed = types | {"checksum": INT}
    columns = [sa.Column(name, kind, nullable=False) for name, kind in typed.items()]
    op.create_table(table, *columns, sa.PrimaryKeyConstraint(*key), sqlite_with_rowid=False)
    op.execute(f"INSERT INTO checksum_sum VALUES ('{table}', 0)")
