"""Checking the banks that admins put in place when they forgot members. No block depends on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from priorchain import v1 as pb
from priorchain.node.protocol import banks, schemas
from priorchain.priors import Bank
from priorchain.priors.revote import History
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.records import BankStep, BasisPart, ClosedRound
from priorchain_ledger.store import Snapshot


@dataclass(frozen=True)
class Revote:
    schema: str
    round: int
    is_right: bool | None  # None if the ledger lacks the priors to tell


def check_revotes(ledger: Snapshot) -> Iterator[Revote]:
    for step in list(ledger.each(BankStep, "WHERE quarters = 0 AND round > 0")):
        record = _record(ledger, step.schema, step.round)
        if record.forgotten:
            yield Revote(step.schema, step.round, _is_right(ledger, record))


def history_in(ledger: Snapshot, name: str) -> History:
    schema = schemas.schema_of(ledger, name)
    return History(
        schema=schema,
        record=partial(_record, ledger, name),
        prior=partial(banks.prior_of, ledger),
        first_bank=lambda: Bank.decode(banks.encoded_as_of(ledger, name, 0)),
        basis=lambda: b"".join(ledger.scan(BasisPart, one)[0].data for one in schema.basis_parts),
    )


def _is_right(ledger: Snapshot, record: pb.Round) -> bool | None:
    try:
        bank = history_in(ledger, record.schema).without(record.forgotten, record.restored_round)
    except Rejected as refusal:
        return None if refusal.reason == Reason.PRUNED else False
    return bank.id == record.bank_id


def _record(ledger: Snapshot, name: str, number: int) -> pb.Round:
    (closed,) = ledger.scan(ClosedRound, name, number)
    return pb.Round.FromString(closed.data)
