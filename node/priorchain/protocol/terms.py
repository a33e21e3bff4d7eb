"""The few parts of a schema that transactions depend on.

A definition can take half a megabyte, and a join, a seal or a refusal must not pay for reading it.
A definition never changes, so its terms are kept in memory under its hash.
"""

import threading
from dataclasses import dataclass

from cachetools import LRUCache, cached

from priorchain import v1 as pb
from priorchain.priors import Rules
from priorchain.protocol.schemas import definition_of, progress_of
from priorchain_ledger import Address
from priorchain_ledger.ledger import Reader
from priorchain_ledger.records import Progress

# Room for 16,000 schemas without allow-lists, or 370 that have the two longest.
_CACHE_BYTES, _BYTES_EACH = 32 * 2**20, 2_048


@dataclass(frozen=True, slots=True)
class Terms:
    name: str
    model_id: str
    shape: tuple[int, int]
    rules: Rules
    # Addresses joined by spaces, which takes half the memory of a tuple.
    allowed_agents: str
    allowed_validators: str

    def allows(self, role: int, address: Address) -> bool:
        allowed = self.allowed_agents if role == pb.ROLE_AGENT else self.allowed_validators
        return not allowed or address in allowed

    def memory(self) -> int:
        return _BYTES_EACH + len(self.allowed_agents) + len(self.allowed_validators)


def terms_of(ledger: Reader, name: str) -> Terms:
    return terms_at(ledger, progress_of(ledger, name))


CACHE = LRUCache[bytes, Terms](_CACHE_BYTES, getsizeof=Terms.memory)


@cached(CACHE, key=lambda ledger, progress: progress.schema_id, lock=threading.Lock())
def terms_at(ledger: Reader, progress: Progress) -> Terms:
    schema = pb.Schema.FromString(definition_of(ledger, progress))
    return Terms(
        name=schema.name,
        model_id=schema.model_id,
        shape=(schema.elements, len(schema.candidates)),
        rules=Rules.from_wire(schema.rules),
        allowed_agents=" ".join(schema.allowed_agents),
        allowed_validators=" ".join(schema.allowed_validators),
    )
