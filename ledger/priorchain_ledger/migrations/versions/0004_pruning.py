"""The commitment's records, the heights that pruning goes by, and each prior stored once."""

import hashlib
import re
import struct
from typing import Any

import sqlalchemy as sa
from alembic import op

from priorchain_ledger.checksums import checksum_for

revision = "0004"
down_revision = "0003"

TEXT, INT, BLOB = sa.Text(), sa.BigInteger(), sa.LargeBinary()

# An opening's content, if it is a prior: the field's tag, its length as a varint, and its magic.
OPENED_PRIOR = re.compile(rb"\x2a([\x80-\xff]{0,2}[\x00-\x7f])(?=PRI\x01)")
EXCERPT = struct.Struct(">I32s")
BLOCK_CHECKSUM = checksum_for([int, bytes, bool, bytes])
PRIOR_CHECKSUM = checksum_for([bytes, bytes])


def upgrade() -> None:
    _create("commitment", name=TEXT, genesis_id=BLOB, total=BLOB)
    _create("receipt_batch", height=INT, expires=INT, digest=BLOB)
    _create("earliest", name=TEXT, height=INT, hash_before=BLOB)
    _create("prior_use", id=BLOB, height=INT)
    database: Any = op.get_bind().connection
    # Nothing says how old an event or an aggregate is, so they count as new.
    (now,) = database.execute("SELECT ifnull(max(height), 0) FROM head").fetchone()
    _date_events(database, now)
    _store_priors_once(database, now)
    op.create_index("event_by_height", "event", ["height"])
    op.create_index("payout_by_height", "payout", ["height"])
    op.create_index("prior_use_by_height", "prior_use", ["height"])
    op.create_index("bank_step_by_aggregate", "bank_step", ["aggregate_id", "schema"])
    op.create_index("receipt_by_height", "receipt", ["height"], sqlite_where=sa.text("expires > 0"))


def _create(table: str, /, **types: Any) -> None:
    columns = [sa.Column(name, kind, nullable=False) for name, kind in types.items()]
    checksum, key = sa.Column("checksum", INT, nullable=False), next(iter(types))
    op.create_table(
        table, *columns, checksum, sa.PrimaryKeyConstraint(key), sqlite_with_rowid=False
    )
    op.execute(f"INSERT INTO checksum_sum VALUES ('{table}', 0)")


def _date_events(database: Any, now: int) -> None:
    """Checksums move by the difference, so that a damaged row stays noticed."""
    before, after = checksum_for([str, int, bytes]), checksum_for([str, int, bytes, int])
    database.create_function("dated", 3, lambda *row: after((*row, now)) - before(row))
    op.execute("ALTER TABLE event ADD COLUMN height BIGINT NOT NULL DEFAULT 0")
    change = "dated(schema, sequence, data)"
    (total,) = database.execute(f"SELECT ifnull(sum({change}), 0) FROM event").fetchone()
    database.execute(f"UPDATE event SET height = ?, checksum = checksum + {change}", [now])
    _add_to_sum(database, "event", total)


def _store_priors_once(database: Any, now: int) -> None:
    op.execute("ALTER TABLE block ADD COLUMN excerpts BLOB NOT NULL DEFAULT x''")
    height = 0
    following = (
        "SELECT height, data, checksum FROM block WHERE has_transactions = 1 AND height > ? "
        "ORDER BY height LIMIT 1"
    )
    while found := database.execute(following, [height]).fetchone():
        height, data, checksum = found
        if isinstance(data, bytes) and BLOCK_CHECKSUM((height, data, True, b"")) == checksum:
            _cut_priors(database, height, data, checksum)
    # An open round's aggregate may have the bytes of a prior that was sent long ago.
    database.execute("DELETE FROM prior_use WHERE id IN (SELECT aggregate_id FROM open_round)")
    database.execute("INSERT OR IGNORE INTO prior_use SELECT id, ?, 0 FROM prior", [now])
    use_checksum = checksum_for([bytes, int])
    database.create_function("use_checksum", 2, lambda *row: use_checksum(row))
    database.execute("UPDATE prior_use SET checksum = use_checksum(id, height)")
    (total,) = database.execute("SELECT ifnull(sum(checksum), 0) FROM prior_use").fetchone()
    _add_to_sum(database, "prior_use", total)


def _cut_priors(database: Any, height: int, data: bytes, checksum: int) -> None:
    rest, excerpts, start, position = b"", b"", 0, 0
    while match := OPENED_PRIOR.search(data, position):
        length = sum((byte & 0x7F) << 7 * index for index, byte in enumerate(match[1]))
        position = match.end() + length
        prior = data[match.end() : position]
        prior_id = hashlib.sha256(prior).digest()
        # The block's copy stays unless the other is sound.
        sound = "SELECT 1 FROM prior WHERE id = ? AND data = ? AND checksum = ?"
        if database.execute(sound, [prior_id, prior, PRIOR_CHECKSUM((prior_id, prior))]).fetchone():
            rest, start = rest + data[start : match.end()], position
            excerpts += EXCERPT.pack(len(rest), prior_id)
            database.execute("REPLACE INTO prior_use VALUES (?, ?, 0)", [prior_id, height])
    if excerpts:
        rest += data[start:]
        new = BLOCK_CHECKSUM((height, rest, True, excerpts))
        update = "UPDATE block SET data = ?, excerpts = ?, checksum = ? WHERE height = ?"
        database.execute(update, [rest, excerpts, new, height])
        _add_to_sum(database, "block", new - checksum)


def _add_to_sum(database: Any, table: str, change: int) -> None:
    database.execute("UPDATE checksum_sum SET total = total + ? WHERE kind = ?", [change, table])
