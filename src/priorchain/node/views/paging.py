"""Pages of the ledger's records."""

import base64
import json
from collections.abc import Mapping

from priorchain import v1 as pb
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.ledger import R
from priorchain_ledger.records import Key
from priorchain_ledger.store import Snapshot

MAX_PAGE = 100
MAX_BULKY_PAGE = 16  # a full round's record can take a megabyte
MAX_INDEX = 2**63 - 1  # SQLite's largest integer; the wire's is larger


def read_page(
    ledger: Snapshot,
    page: pb.Page,
    kind: type[R],
    *prefix: object,
    where: Mapping[str, object] | None = None,
    descending: bool = False,
) -> tuple[list[R], str]:
    """A token is the last key served, so pages stay right while the ledger grows."""
    most = MAX_BULKY_PAGE if kind.is_bulky else MAX_PAGE
    size = min(page.size or most, most)
    types = [kind.__annotations__[name] for name in kind.key_names()[len(prefix) :]]
    after = _parse_token(page.token, types) if page.token else ()
    found = ledger.scan(
        kind, *prefix, limit=size + 1, after=after, where=where, descending=descending
    )
    if len(found) <= size:
        return found, ""
    last = found[size - 1].key()[len(prefix) :]
    return found[:size], base64.urlsafe_b64encode(json.dumps(last).encode()).decode()


def _parse_token(token: str, types: list[type]) -> Key:
    try:
        values = json.loads(base64.urlsafe_b64decode(token))
        key = tuple(kind(value) for kind, value in zip(types, values, strict=True))
        if all(abs(part) <= MAX_INDEX if isinstance(part, int) else part.isascii() for part in key):
            return key
    except (ValueError, TypeError, OverflowError, RecursionError):
        pass
    raise Rejected(Reason.BAD_ARGUMENT, "the page token is not one that this list gave")
