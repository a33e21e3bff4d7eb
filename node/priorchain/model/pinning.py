"""Recording which model a schema was made with, and loading that very model again.

Nodes of release 0.1 refuse a schema with a new field. So the record is one key in the metadata of
the schema's basis, a safetensors file whose hashes the schema holds, and which they never open.
"""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from priorchain.model import matching
from priorchain.model.language_model import LanguageModel
from priorchain.priors import Schema
from priorchain_ledger import Reason, Rejected

log = logging.getLogger(__name__)

_KEY = "priorchain.model"


class Pin(BaseModel):
    version: Literal[1]
    commit: Annotated[str, Field(pattern="^[0-9a-f]{40}$")] | None
    settings: dict[str, str]


def pin(basis: bytes, model: LanguageModel) -> bytes:
    """The same basis, with a record of the model. Hash its parts after this."""
    header, tensors = _split(basis)
    record = Pin(version=1, commit=model.commit, settings={})
    header["__metadata__"] = header.get("__metadata__", {}) | {_KEY: record.model_dump_json()}
    text = json.dumps(header, sort_keys=True, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)  # keeps the tensors aligned
    return len(text).to_bytes(8, "little") + text + tensors


def recorded(basis: bytes) -> Pin | None:
    """None for a schema of release 0.1."""
    try:
        record = _split(basis)[0].get("__metadata__", {}).get(_KEY)
        return None if record is None else Pin.model_validate_json(record)
    except (ValueError, AttributeError, RecursionError) as error:
        cause = "the schema's record of its model is damaged, or needs a newer Priorchain"
        raise Rejected(Reason.BAD_SCHEMA, cause) from error


def load_for(
    schema: Schema,
    basis: bytes,
    model_id: str | None,
    load: Callable[[str, str | None], LanguageModel],
    *,
    strict: bool,
) -> LanguageModel:
    """The schema's model, or the copy that `model_id` names. `load` takes an id and a revision.

    Those who fit or score must be `strict`, or their votes would mean different things. Others
    are only warned of a model that has the same vocabulary.
    """
    record, name = recorded(basis), model_id or schema.model_id
    is_on_hub = record and name == schema.model_id and not Path(name).is_dir()
    model = load(name, record.commit if record and is_on_hub else None)
    matching.check_tokenizer(name, model.tokenizer_fingerprint, schema)
    try:
        model.check_matches(schema)
    except Rejected as different:
        if strict:
            raise
        advice = "the bank may gain less on a quantised or fine-tuned copy: see `priorchain eval`"
        log.warning("warning: %s; %s", different, advice)
    return model


def _split(basis: bytes) -> tuple[dict[str, Any], bytes]:
    # The library reads metadata only from a path.
    end = 8 + int.from_bytes(basis[:8], "little")
    return json.loads(basis[8:end]), basis[end:]
