"""The metadata of a schema's basis, which is a safetensors file. It takes no torch.

It is at the start of the file, so reading it takes only the first part of the basis. The library
reads metadata only from a path.
"""

import json
from typing import Any


def read(basis: bytes, key: str) -> str | None:
    """Nodes do not check a basis, so this raises ValueError for anything that is not one."""
    try:
        value = _split(basis)[0].get("__metadata__", {}).get(key)
    except (AttributeError, RecursionError) as error:
        raise ValueError("the header is not a table") from error
    if not isinstance(value, str | None):
        raise ValueError(f"{key} is not text")
    return value


def with_value(basis: bytes, key: str, value: str) -> bytes:
    """The same basis, with one more key. Hash its parts after this."""
    header, tensors = _split(basis)
    header["__metadata__"] = header.get("__metadata__", {}) | {key: value}
    text = json.dumps(header, sort_keys=True, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)  # keeps the tensors aligned
    return len(text).to_bytes(8, "little") + text + tensors


def _split(basis: bytes) -> tuple[dict[str, Any], bytes]:
    end = 8 + int.from_bytes(basis[:8], "little")
    return json.loads(basis[8:end]), basis[end:]
