"""What a schema's page says of its definition, its bank and its last round's priors."""

from sqlite3 import Connection

from pydantic import BaseModel

from priorchain import v1 as pb
from priorchain.chain.parameters import Parameters
from priorchain.node.protocol import banks, schemas
from priorchain.node.views import records as views
from priorchain.node.views.certificates import certificate_unless_pruned
from priorchain.priors import Bank, Schema
from priorchain.priors.label_layout import LabelLayout
from priorchain.priors.layout import Layout
from priorchain.priors.schema import CLASSIFIER
from priorchain.priors.stated_privacy import StatedPrivacy, measures_gain
from priorchain_ledger import Rejected, records
from priorchain_ledger.store import Snapshot, Store

TABLES = """
    CREATE TABLE about (schema TEXT PRIMARY KEY, json TEXT) WITHOUT ROWID;
    CREATE TABLE digest (schema TEXT PRIMARY KEY, round INTEGER, json TEXT);
"""
_TOP_MOVED = 12


class About(BaseModel):
    """It never changes."""

    kind: str  # "classifier", "adapter", "logits", or "" if its basis has no usable layout
    size: str
    privacy: StatedPrivacy | None
    measures_gain: bool
    origin: tuple[str, int] | None  # the schema and round whose bank it started from


class Sybil(BaseModel):
    round: int
    stake_to_set_sign: int
    seated_stake: int
    certificate: tuple[int, int, int] | None  # signs, the certain ones, and the coalition's stake
    why_no_certificate: str


class Digest(BaseModel):
    """As of one closed round."""

    name: str
    round: int
    sizes: list[tuple[str, float]]  # how firm each label is, or what the bank moves most
    sybil: Sybil | None


def about(ledger: Snapshot, database: Connection, name: str) -> About:
    if found := database.execute("SELECT json FROM about WHERE schema = ?", [name]).fetchone():
        return About.model_validate_json(found[0])
    read = _read_about(ledger, name)
    database.execute("INSERT INTO about VALUES (?, ?)", (name, read.model_dump_json()))
    return read


def reach(database: Connection) -> dict[str, int]:
    return dict(database.execute("SELECT schema, round FROM digest"))


def latest(database: Connection, name: str) -> Digest | None:
    found = database.execute("SELECT json FROM digest WHERE schema = ?", [name]).fetchone()
    return Digest.model_validate_json(found[0]) if found else None


def keep(ledger: Snapshot, database: Connection, digest: Digest) -> None:
    about(ledger, database, digest.name)
    row = (digest.name, digest.round, digest.model_dump_json())
    database.execute("REPLACE INTO digest VALUES (?, ?, ?)", row)


def work_out(store: Store, limits: Parameters, name: str) -> Digest:
    with store.snapshot() as ledger:
        progress, schema = schemas.progress_of(ledger, name), schemas.schema_of(ledger, name)
        bank = Bank.decode(banks.encoded_as_of(ledger, name, progress.last_accepted))
        layout, played = _layout(ledger, schema), views.last_played(ledger, name)
    return Digest(
        name=name,
        round=progress.closed_rounds,
        sizes=_sizes(schema, layout, bank),
        sybil=_sybil(store, limits, played) if played else None,
    )


def _sizes(
    schema: Schema, layout: Layout | LabelLayout | None, bank: Bank
) -> list[tuple[str, float]]:
    if isinstance(layout, LabelLayout):
        return list(zip(layout.labels, layout.firmness(bank).tolist(), strict=True))
    if layout:
        return layout.most_moved(bank, _TOP_MOVED)
    columns = bank.most_moved(_TOP_MOVED) if schema.has_token_columns else []
    return [(schema.candidate_text[column], size) for column, size in columns]


def _sybil(store: Store, limits: Parameters, played: pb.Round) -> Sybil:
    found, why_not = certificate_unless_pruned(store, limits, played)
    return Sybil(
        round=played.number,
        stake_to_set_sign=played.sybil_bound.stake_to_set_sign,
        seated_stake=played.sybil_bound.seated_stake,
        certificate=(found.signs, found.certain_signs, found.coalition_stake) if found else None,
        why_no_certificate=why_not,
    )


def _read_about(ledger: Snapshot, name: str) -> About:
    schema = schemas.schema_of(ledger, name)
    layout = _layout(ledger, schema)
    if isinstance(layout, LabelLayout):
        kind, size = "classifier", f"{len(layout.labels)} labels"
    elif layout:
        kind, size = "adapter", f"LoRA of rank {layout.rank} on {len(layout.layers)} layers"
    else:
        kind = "logits" if schema.has_token_columns else ""
        size = f"{schema.elements} elements × {len(schema.candidates)} candidates"
    definition = schemas.definition_of(ledger, schemas.progress_of(ledger, name))
    origin = pb.Schema.FromString(definition).origin
    privacy = StatedPrivacy.read(_basis_start(ledger, schema))
    return About(
        kind=kind,
        size=size,
        privacy=privacy,
        measures_gain=measures_gain(schema, privacy),
        origin=(origin.schema, origin.round) if origin.bank_id else None,
    )


def _basis_start(ledger: Snapshot, schema: Schema) -> bytes:
    """The first part, which has the metadata."""
    parts = [part for one in schema.basis_parts[:1] for part in ledger.scan(records.BasisPart, one)]
    return parts[0].data if parts else b""


def _layout(ledger: Snapshot, schema: Schema) -> Layout | LabelLayout | None:
    """None also for a basis that is damaged: anyone may store any bytes as one."""
    if schema.has_token_columns:
        return None
    try:
        kind = LabelLayout if schema.basis_kind == CLASSIFIER else Layout
        return kind.read(schema, _basis_start(ledger, schema))
    except Rejected:
        return None
