"""Recording which model a schema was made with, and loading that very model again.

The record is one key in the metadata of the schema's basis: a safetensors file whose hashes the
schema holds, and which nodes never open.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, Field

from priorchain.member.models import matching, settings
from priorchain.member.models.checkpoint import looks_like_folder
from priorchain.member.models.model import Model
from priorchain.priors import Schema, basis_metadata
from priorchain.priors.schema import split_basis
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import sha256

log = logging.getLogger(__name__)

_KEY = "priorchain.model"

M = TypeVar("M", bound=Model)


class Pin(BaseModel):
    version: Literal[1, 2]  # 2 only where 1 would be misread
    commit: Annotated[str, Field(pattern="^[0-9a-f]{40}$")] | None
    libraries: str
    settings: dict[str, str]
    reads_bos: bool = True


def pin(basis: bytes, model: Model) -> bytes:
    """The same basis, with a record of the model and of how it reads. Hash its parts after this."""
    record = Pin(
        version=1 if model.reads_bos else 2,
        commit=model.commit,
        libraries=settings.LIBRARIES,
        settings=model.settings,
        reads_bos=model.reads_bos,
    )
    return basis_metadata.with_value(basis, _KEY, record.model_dump_json(exclude_defaults=True))


def read_as_fitted(model: Model, basis: bytes) -> None:
    """Release 0.1 read without BOS. With it, such a basis would not fit, and could do harm."""
    record = recorded(basis)
    if record is None or not record.reads_bos:
        model.read_without_bos()


def pinned(schema: Schema, basis: bytes, model: Model) -> tuple[Schema, bytes]:
    """A schema and its basis, as they go on a chain."""
    data = pin(basis, model)
    return replace(schema, basis_parts=tuple(map(sha256, split_basis(data)))), data


def recorded(basis: bytes) -> Pin | None:
    """None for a schema of release 0.1."""
    try:
        record = basis_metadata.read(basis, _KEY)
        return None if record is None else Pin.model_validate_json(record)
    except ValueError as error:
        cause = "the schema's record of its model is damaged, or needs a newer Priorchain"
        raise Rejected(Reason.BAD_SCHEMA, cause) from error


def load_for(
    schema: Schema,
    basis: bytes,
    model_id: str | None,
    load: Callable[[str, str | None], M],
    *,
    strict: bool,
) -> M:
    """The schema's model, or the copy that `model_id` names. `load` takes an id and a revision.

    Those who fit or score must be `strict`, or their votes would mean different things. Others
    are only warned of a model that has the same vocabulary.
    """
    record = recorded(basis)
    model = load(*_whereabouts(schema, record, model_id))
    read_as_fitted(model, basis)
    matching.check_tokenizer(model.id, model.tokenizer_fingerprint, schema)
    try:
        _check_weights(model, schema, record)
        if record:
            _check_settings(model, schema, record)
    except Rejected as different:
        if strict:
            raise
        advice = "the bank may gain less on a quantised or fine-tuned copy: see `priorchain eval`"
        log.warning("warning: %s; %s", different, advice)
    return model


def _whereabouts(schema: Schema, record: Pin | None, given: str | None) -> tuple[str, str | None]:
    name = given or schema.model_id
    if name != schema.model_id or Path(name).is_dir():
        return name, None
    if looks_like_folder(name) or (record and not record.commit):
        cause = f"schema {schema.name} was made from the folder {name}, which is not here"
        raise Rejected(Reason.NOT_FOUND, f"{cause}: get a copy, and name it with --model")
    return name, record.commit if record else None


def _check_weights(model: Model, schema: Schema, record: Pin | None) -> None:
    # Release 0.1 hashed the weights as the device held them, which may be rounded.
    if record or matching.weights_fingerprint(model.network) != schema.model_fingerprint:
        matching.check_weights(model.id, model.fingerprint, schema)


def _check_settings(model: Model, schema: Schema, record: Pin) -> None:
    if record.commit and record.commit == model.commit and record.libraries != settings.LIBRARIES:
        return  # the files are the same, however this version describes them
    if names := settings.differences(record.settings, model.settings, record.libraries):
        raise Rejected(
            Reason.MODEL_MISMATCH,
            f"{model.id} is not set up as {schema.model_id} was when schema {schema.name} was "
            f"made: it differs in {', '.join(names):.200}",
        )
