"""Creating schemas, within the bounds that the genesis sets."""

import re
from collections.abc import Iterable
from dataclasses import fields

import numpy as np

from priorchain import v1 as pb
from priorchain.chain import proofs
from priorchain.chain.parameters import Parameters
from priorchain.node.protocol.state import State
from priorchain.priors import MAX_PRIOR_BYTES, MAX_SCALE, Rules, Schema
from priorchain.priors.bank import encode_empty
from priorchain.priors.prior import largest_size
from priorchain.priors.voting import quality
from priorchain_ledger import Address, Amount, Reason, Rejected, lookups, merkle
from priorchain_ledger.hashing import sha256
from priorchain_ledger.ledger import Ledger, Reader
from priorchain_ledger.records import BasisPart, CurrentBank, Definition, Identity, Progress
from priorchain_ledger.values import MAX_SUPPLY, check_name


def schema_of(ledger: Reader, name: str) -> Schema:
    """The whole schema, which can take milliseconds to read. A transaction uses `terms_of`."""
    return Schema.from_wire(pb.Schema.FromString(definition_of(ledger, progress_of(ledger, name))))


def definition_of(ledger: Reader, progress: Progress) -> bytes:
    (definition,) = ledger.scan(Definition, progress.schema)
    return definition.data


def progress_of(ledger: Reader, name: str) -> Progress:
    progress = ledger.get(Progress, name)
    if progress is None:
        raise Rejected(Reason.NOT_FOUND, f"there is no schema {name[:60]!r:.60}")
    return progress


def require_identity(ledger: Reader, address: Address) -> None:
    if ledger.get(Identity, address) is None:
        raise Rejected(Reason.NOT_REGISTERED, f"{address} must first register an identity")


def store_basis_part(ledger: Ledger, data: bytes) -> None:
    ledger.put(BasisPart(sha256(data), data))


def create(state: State, creator: Address, definition: bytes) -> None:
    ledger, limits = state.ledger, state.parameters
    require_identity(ledger, creator)
    # Checked as a message: as Python objects, an overlong list would take 60 times its bytes.
    schema = state.version.dialect.decode(pb.Schema, definition, Reason.BAD_SCHEMA)
    if ledger.get(Progress, check_name(schema.name)):
        raise Rejected(Reason.ALREADY_EXISTS, f"schema {schema.name} already exists")
    _check_model(schema)
    _check_shape(schema, limits)
    _check_rules(Rules.from_wire(schema.rules), limits)
    _check_allowed(schema, limits)
    state.version.check_charter(state, schema)
    _check_basis(ledger, schema, limits)  # last, so that a schema can be tried before the upload
    bank = encode_empty(schema.elements, len(schema.candidates))
    ledger.put(Definition(schema.name, creator, definition))
    ledger.put(CurrentBank(schema.name, bank))
    publish(ledger, Progress(schema.name, schema_id=sha256(definition), bank_id=sha256(bank)))
    state.version.grant_charter(state, schema)


def require_parts(ledger: Ledger, parts: Iterable[bytes]) -> None:
    for part in parts:
        if not lookups.has_basis_part(ledger, part):
            raise Rejected(Reason.NOT_FOUND, f"basis part {part.hex():.64} has not been stored")


def publish(ledger: Ledger, progress: Progress) -> None:
    """Store a schema's progress, and make its bank provable."""
    ledger.put(progress)
    merkle.update(ledger, *proofs.bank_leaf(progress.schema, leaf_of(progress)))


def leaf_of(progress: Progress) -> pb.SchemaLeaf:
    return pb.SchemaLeaf(
        schema_id=progress.schema_id,
        closed_rounds=progress.closed_rounds,
        last_accepted_round=progress.last_accepted,
        bank_id=progress.bank_id,
    )


def _check_model(schema: pb.Schema) -> None:
    for what, text in [("model id", schema.model_id), ("basis kind", schema.basis_kind)]:
        # An explicit range, since what counts as printable changes with the Unicode version.
        if not re.fullmatch(r"[^\x00-\x1f\x7f-\x9f]{1,256}", text):
            raise _bad(f"the {what} must be 1 to 256 characters, none a control character")
    if len(schema.model_fingerprint) != 32 or len(schema.tokenizer_fingerprint) != 32:
        raise _bad("each fingerprint must be 32 bytes")


def _check_shape(schema: pb.Schema, limits: Parameters) -> None:
    elements, candidates = schema.elements, len(schema.candidates)
    _check_range("the number of elements", elements, 1, limits.max_elements)
    _check_range("the number of candidates", candidates, 1, limits.max_candidates)
    _check_range("the size of a full prior", largest_size(elements, candidates), 0, MAX_PRIOR_BYTES)
    ids = np.array(schema.candidates)
    if (ids[:-1] >= ids[1:]).any():
        raise _bad("the candidates must be in increasing order, each once")
    if len(schema.candidate_text) != candidates:
        raise _bad(f"there are {len(schema.candidate_text)} texts for {candidates} candidates")


def _check_rules(rules: Rules, limits: Parameters) -> None:
    supply = Amount(MAX_SUPPLY)
    ranges = {
        "min_stake": (limits.min_seat_stake, supply),
        "agent_seats": (1, limits.max_agent_seats),
        "validator_seats": (1, limits.max_validator_seats),
        "window_ms": (limits.min_window_ms, limits.max_window_ms),
        "interval_ms": (0, limits.max_interval_ms),
        "probe": (1, MAX_SCALE),
        # No prior may both weigh and lose its bond.
        "min_quality": (limits.harmful_quality, quality(limits.max_gain)),
        "min_gain": (1, limits.max_gain),
        "agent_reward": (0, supply),
        "validator_reward": (0, supply),
        "min_signal": (0, limits.max_gain),
        "pays_for_work": (0, 1),
    }
    for rule in fields(rules):
        _check_range(rule.name, getattr(rules, rule.name), *ranges[rule.name])


def _check_allowed(schema: pb.Schema, limits: Parameters) -> None:
    for allowed in (schema.allowed_agents, schema.allowed_validators):
        _check_range("the length of an allow-list", len(allowed), 0, limits.max_allowed)
        for address in allowed:
            Address.parse(address)


def _check_basis(ledger: Ledger, schema: pb.Schema, limits: Parameters) -> None:
    _check_range("the number of basis parts", len(schema.basis_parts), 0, limits.max_basis_parts)
    require_parts(ledger, schema.basis_parts)


def _check_range(what: str, value: int, least: int, most: int) -> None:
    if not least <= value <= most:
        raise _bad(f"{what} is {value}, outside {least} to {most}")


def _bad(cause: str) -> Rejected:
    return Rejected(Reason.BAD_SCHEMA, f"bad schema: {cause}")
