"""A schema's bank: adding an aggregate, and reading it as of any round."""

from dataclasses import replace

from priorchain.priors import Bank, Prior
from priorchain.protocol.schemas import progress_of
from priorchain.protocol.terms import terms_of
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import sha256
from priorchain_ledger.ledger import Ledger, Reader
from priorchain_ledger.records import BankStep, CurrentBank, OpenRound, PastBank, StoredPrior
from priorchain_ledger.store import Snapshot

_STRETCH = 16  # rounds; the first accepted one of each stretch keeps its whole bank


def prior_of(ledger: Reader, prior_id: bytes) -> Prior:
    stored = ledger.get(StoredPrior, prior_id)
    if stored is None:
        raise Rejected(Reason.NOT_FOUND, f"there is no prior {prior_id.hex():.64}")
    return Prior.decode(stored.data)


def add(ledger: Ledger, round: OpenRound, quarters: int) -> None:
    bank = Bank.decode(_current(ledger, round.schema))
    data = bank.plus(prior_of(ledger, round.aggregate_id), quarters).encode()
    progress = progress_of(ledger, round.schema)
    ledger.put(CurrentBank(round.schema, data))
    ledger.put(BankStep(round.schema, round.number, round.aggregate_id, quarters))
    if round.number // _STRETCH > progress.last_accepted // _STRETCH:
        ledger.put(PastBank(round.schema, round.number, data))
    ledger.put(replace(progress, bank_id=sha256(data), last_accepted=round.number))


def encoded_as_of(ledger: Snapshot, schema: str, number: int) -> bytes:
    if number >= progress_of(ledger, schema).last_accepted:
        return _current(ledger, schema)
    kept = ledger.scan(PastBank, schema, after=(number + 1,), descending=True, limit=1)
    bank = Bank.decode(kept[0].data) if kept else Bank.empty(*terms_of(ledger, schema).shape)
    since = kept[0].round if kept else 0
    for step in ledger.scan(BankStep, schema, after=(since,), limit=_STRETCH):
        if step.round <= number:
            bank = bank.plus(prior_of(ledger, step.aggregate_id), step.quarters)
    return bank.encode()


def _current(ledger: Reader, schema: str) -> bytes:
    (bank,) = ledger.scan(CurrentBank, schema)
    return bank.data
