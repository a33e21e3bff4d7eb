"""The few parts of a schema that transactions depend on.

A definition can take half a megabyte, and a join, a seal or a refusal must not pay for reading it.
A definition never changes, so its terms are kept in memory under its hash. What admins can change
is in the ledger: read the members with `is_allowed`, and the timing with `charter_of`.
"""

import threading
from dataclasses import dataclass

from cachetools import LRUCache, cached

from priorchain import v1 as pb
from priorchain.chain.dialects import lacking
from priorchain.node.protocol.schemas import definition_of, progress_of
from priorchain.priors import Rules
from priorchain_ledger import Address
from priorchain_ledger.ledger import Reader
from priorchain_ledger.records import Admission, Charter, Progress

# Room for 16,000 schemas without allow-lists, or 370 that have the two longest.
_CACHE_BYTES, _BYTES_EACH = 32 * 2**20, 2_048
# Decoding the candidates' texts would take four fifths of the time.
_TEXTS = "Schema", pb.Schema.CANDIDATE_TEXT_FIELD_NUMBER
_WithoutTexts = lacking(pb.Schema.DESCRIPTOR, lambda *field: field == _TEXTS)


@dataclass(frozen=True, slots=True)
class Terms:
    name: str
    model_id: str
    shape: tuple[int, int]
    rules: Rules
    # Addresses joined by spaces, which takes half the memory of a tuple.
    allowed_agents: str
    allowed_validators: str
    origin_id: bytes
    definition_bytes: int

    @property
    def bank_bytes(self) -> int:
        return bank_bytes(*self.shape)

    def allow_list(self, role: int) -> str:
        return self.allowed_agents if role == pb.ROLE_AGENT else self.allowed_validators

    def memory(self) -> int:
        return _BYTES_EACH + len(self.allowed_agents) + len(self.allowed_validators)


def terms_of(ledger: Reader, name: str) -> Terms:
    return terms_at(ledger, progress_of(ledger, name))


def charter_of(ledger: Reader, name: str) -> Charter:
    """A schema from protocol 1 keeps the timing that it was given, with no grace and no admins."""
    if charter := ledger.get(Charter, name):
        return charter
    rules = terms_of(ledger, name).rules
    return Charter(name, "", 0, rules.window_ms, rules.interval_ms, grace_ms=0)


def is_allowed(ledger: Reader, terms: Terms, role: int, address: Address) -> bool:
    """Only a list that was empty from the start allows anyone, so expelling never opens one."""
    if decided := ledger.get(Admission, terms.name, role, address):
        return decided.allowed
    listed = terms.allow_list(role)
    return not listed or address in listed


def bank_bytes(elements: int, candidates: int) -> int:
    """When it has no zero: eight bytes and a bit for each position, and a header."""
    return elements * candidates * 65 // 8 + 13


CACHE = LRUCache[bytes, Terms](_CACHE_BYTES, getsizeof=Terms.memory)


@cached(CACHE, key=lambda ledger, progress: progress.schema_id, lock=threading.Lock())
def terms_at(ledger: Reader, progress: Progress) -> Terms:
    definition = definition_of(ledger, progress)
    schema = _WithoutTexts.FromString(definition)
    return Terms(
        name=schema.name,
        model_id=schema.model_id,
        shape=(schema.elements, len(schema.candidates)),
        rules=Rules.from_wire(schema.rules),
        allowed_agents=" ".join(schema.allowed_agents),
        allowed_validators=" ".join(schema.allowed_validators),
        origin_id=schema.origin.bank_id,
        definition_bytes=len(definition),
    )
