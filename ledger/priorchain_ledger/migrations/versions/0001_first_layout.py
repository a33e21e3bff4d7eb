"""The first layout."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

INT, TEXT, BLOB, BOOL = sa.BigInteger(), sa.Text(), sa.LargeBinary(), sa.Boolean()
BULKY = [
    "definition",
    "basis_part",
    "current_bank",
    "turn",
    "prior",
    "closed_round",
    "past_bank",
    "block",
]


def upgrade() -> None:
    _create("holding", 2, owner=TEXT, pool=TEXT, amount=INT)
    _create("unbonding", 2, owner=TEXT, since=INT, amount=INT)
    _create("release", 2, since=INT, owner=TEXT)
    _create("payout", 4, address=TEXT, height=INT, schema=TEXT, cause=INT, round=INT, amount=INT)
    _create("identity", 1, address=TEXT, name=TEXT, public_key=BLOB)
    _create("name", 1, name=TEXT, address=TEXT)
    _create("operator", 2, account=TEXT, operator=TEXT)
    _create("node", 1, id=TEXT, public_key=BLOB, owner=TEXT, slashed=BOOL)
    _create("node_seat", 1, owner=TEXT, public_key=BLOB)
    _create("power", 1, public_key=BLOB, power=INT)
    _create("nonce", 1, signer=TEXT, next=INT)
    _create("receipt", 1, transaction_id=BLOB, height=INT, fee=INT, reason=TEXT, message=TEXT)
    _create("definition", 1, schema=TEXT, creator=TEXT, data=BLOB)
    _create("basis_part", 1, id=BLOB, data=BLOB)
    _create(
        "progress",
        1,
        schema=TEXT,
        schema_id=BLOB,
        bank_id=BLOB,
        closed_rounds=INT,
        last_accepted=INT,
        events=INT,
        ready_at=INT,
    )
    _create("current_bank", 1, schema=TEXT, data=BLOB)
    _create("seat", 3, schema=TEXT, role=INT, address=TEXT, absence=INT)
    _create("event", 2, schema=TEXT, sequence=INT, data=BLOB)
    _create(
        "open_round",
        1,
        schema=TEXT,
        number=INT,
        opened_at=INT,
        opened_height=INT,
        phase=INT,
        window=INT,
        due=INT,
        awaited=INT,
        aggregate_id=BLOB,
    )
    _create(
        "turn",
        3,
        schema=TEXT,
        phase=INT,
        address=TEXT,
        stake=INT,
        status=INT,
        seal=BLOB,
        content=BLOB,
        bond=INT,
        burned=INT,
        offence=INT,
        reward=INT,
        scored=BOOL,
        gain=INT,
    )
    _create("deadline", 2, due=INT, schema=TEXT)
    _create("freeze", 2, since=INT, schema=TEXT)
    _create("prior", 1, id=BLOB, data=BLOB)
    _create("closed_round", 2, schema=TEXT, number=INT, data=BLOB)
    _create("bank_step", 2, schema=TEXT, round=INT, aggregate_id=BLOB, quarters=INT)
    _create("past_bank", 2, schema=TEXT, round=INT, data=BLOB)
    _create("tree", 1, name=TEXT, leaves=INT, root=BLOB)
    _create("leaf", 1, label=TEXT, position=INT)
    _create("branch", 2, level=INT, position=INT, digest=BLOB)
    _create(
        "head",
        1,
        height=INT,
        time=INT,
        running_time=INT,
        writes_digest=BLOB,
        root=BLOB,
        state_hash=BLOB,
    )
    _create("block", 1, height=INT, data=BLOB, has_transactions=BOOL)
    op.create_index("block_by_use", "block", ["has_transactions", "height"])
    op.create_index("seat_by_address", "seat", ["address"])


def _create(table: str, key_length: int, /, **types: Any) -> None:
    columns = [sa.Column(name, kind, nullable=False) for name, kind in types.items()]
    key = sa.PrimaryKeyConstraint(*list(types)[:key_length])
    op.create_table(table, *columns, key, sqlite_with_rowid=table in BULKY)
