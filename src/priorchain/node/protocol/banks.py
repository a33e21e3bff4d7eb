"""A schema's bank: changing it, and reading it as of any round.

Each change is a `BankStep`. One with a strength adds an aggregate. One without replaces the bank
by the one that it names, as a rollback does, and as a carried-over bank does in round 0.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise

from priorchain.node.protocol.schemas import progress_of
from priorchain.node.protocol.terms import terms_of
from priorchain.priors import Bank, Prior
from priorchain_ledger import Reason, Rejected, history
from priorchain_ledger.hashing import sha256
from priorchain_ledger.ledger import Ledger, Reader
from priorchain_ledger.records import (
    BankStep,
    CurrentBank,
    OpenRound,
    PastBank,
    StoredPrior,
)

_ROUNDS_PER_KEPT_BANK = 16  # the first accepted round of each such group keeps its whole bank


def prior_of(ledger: Reader, prior_id: bytes) -> Prior:
    stored = ledger.get(StoredPrior, prior_id)
    if stored is None and history.earliest_height(ledger):
        raise history.pruned(ledger, f"prior {prior_id.hex():.64}, if there was one,")
    if stored is None:
        raise Rejected(Reason.NOT_FOUND, f"there is no prior {prior_id.hex():.64}")
    return Prior.decode(stored.data)


def add(ledger: Ledger, round: OpenRound, quarters: int) -> None:
    step = BankStep(round.schema, round.number, round.aggregate_id, quarters)
    _take(ledger, step, _plus(ledger, Bank.decode(_current(ledger, round.schema)), [step]).encode())


def put_in_place(ledger: Ledger, schema: str, round: int, data: bytes) -> None:
    _take(ledger, BankStep(schema, round, sha256(data), 0), data)


def last_aggregate(ledger: Reader, schema: str) -> BankStep | None:
    """The last aggregate that joined the bank, even if a rollback has undone it."""
    steps = _steps_back(ledger, schema, progress_of(ledger, schema).last_accepted)
    return next((step for step in steps if step.quarters), None)


def encoded_as_of(ledger: Reader, schema: str, number: int) -> bytes:
    if number >= progress_of(ledger, schema).last_accepted:
        return _current(ledger, schema)
    for method in (_from_kept_bank, _from_current_bank):
        try:
            if bank := method(ledger, schema, number):
                return bank.encode()
        except Rejected as missing:
            if missing.reason != Reason.PRUNED:
                raise
    raise history.pruned(ledger, f"the bank of {schema} after round {number}")


def _take(ledger: Ledger, step: BankStep, data: bytes) -> None:
    progress = progress_of(ledger, step.schema)
    ledger.put(CurrentBank(step.schema, data))
    ledger.put(step)
    if _keeps_bank(step, progress.last_accepted):
        ledger.put(PastBank(step.schema, step.round, data))
    ledger.put(replace(progress, bank_id=sha256(data), last_accepted=step.round))


def _keeps_bank(step: BankStep, previous_round: int) -> bool:
    return (
        not step.quarters
        or step.round // _ROUNDS_PER_KEPT_BANK > previous_round // _ROUNDS_PER_KEPT_BANK
    )


def _from_kept_bank(ledger: Reader, schema: str, number: int) -> Bank | None:
    kept, since = _recipe(ledger, schema, number)
    if kept is None:
        return _plus(ledger, Bank.empty(*terms_of(ledger, schema).shape), since)
    past = ledger.get(PastBank, schema, kept.round)
    return _plus(ledger, Bank.decode(past.data), since) if past else None


def _from_current_bank(ledger: Reader, schema: str, number: int) -> Bank | None:
    """By taking its last steps away, for which a pruned node needs only recent aggregates."""
    later = ledger.scan(BankStep, schema, after=(number,), limit=_ROUNDS_PER_KEPT_BANK + 1)
    if len(later) > _ROUNDS_PER_KEPT_BANK or not all(step.quarters for step in later):
        return None
    added = _plus(ledger, Bank.empty(*terms_of(ledger, schema).shape), later)
    return Bank(Bank.decode(_current(ledger, schema)).values - added.values)


def _recipe(ledger: Reader, schema: str, number: int) -> tuple[BankStep | None, list[BankStep]]:
    """The last step up to a round that kept its whole bank, and the steps since."""
    since: list[BankStep] = []
    for step, previous in pairwise(chain(_steps_back(ledger, schema, number), [None])):
        assert step is not None
        if _keeps_bank(step, previous.round if previous else 0):
            return step, since
        since.append(step)
    return None, since


def _steps_back(ledger: Reader, schema: str, number: int) -> Iterator[BankStep]:
    after = (number + 1,)
    while steps := ledger.scan(
        BankStep, schema, after=after, descending=True, limit=_ROUNDS_PER_KEPT_BANK
    ):
        yield from steps
        after = (steps[-1].round,)


def _plus(ledger: Reader, bank: Bank, steps: Iterable[BankStep]) -> Bank:
    for step in steps:
        bank = bank.plus(prior_of(ledger, step.aggregate_id), step.quarters)
    return bank


def _current(ledger: Reader, schema: str) -> bytes:
    (bank,) = ledger.scan(CurrentBank, schema)
    return bank.data
