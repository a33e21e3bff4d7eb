"""Admins replace a bank: with an earlier one, or with the rounds voted again without members.

The bank comes in parts from the proposer, since a pruned node could not compute it.
"""

from collections.abc import Sequence
from dataclasses import replace

from priorchain import v1 as pb
from priorchain.node.protocol import banks, pools, schemas, settlement, windows
from priorchain.node.protocol.state import State
from priorchain.node.protocol.terms import Terms
from priorchain.priors import Bank
from priorchain.priors.bank import declared_shape, encode_empty
from priorchain.priors.schema import BASIS_PART_BYTES
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import sha256
from priorchain_ledger.ledger import Ledger, Reader
from priorchain_ledger.records import BasisPart, ClosedRound, Proposal

# No rounds could give more, and below it no rounds can make a value overflow.
_LARGEST_VALUE = 2**61


def replaces_bank(change: pb.Change) -> bool:
    return change.WhichOneof("kind") in ("rollback", "forget")


def check_rollback(ledger: Ledger, terms: Terms, rollback: pb.Rollback) -> Rejected | None:
    name, number = terms.name, rollback.round
    _require_closed(ledger, name, number)
    bank_id = _bank_id(ledger, terms, number)
    if bank_id == schemas.progress_of(ledger, name).bank_id:
        raise Rejected(Reason.BAD_ARGUMENT, f"the bank of {name} is as it was after round {number}")
    _require_parts(ledger, terms, rollback.bank_parts)
    if sha256(_uploaded(ledger, rollback.bank_parts)) != bank_id:
        return Rejected(Reason.BAD_ARGUMENT, f"the parts are not the bank after round {number}")
    return None


def check_forget(ledger: Ledger, terms: Terms, forget: pb.Forget) -> Rejected | None:
    """Only that the parts are a bank which later rounds can add to. Approvers check which."""
    _require_closed(ledger, terms.name, forget.round)
    if is_overtaken(ledger, terms.name, forget):
        cause = f"the bank of {terms.name} has been replaced since round {forget.round}"
        raise Rejected(Reason.OUT_OF_PHASE, cause)
    _require_parts(ledger, terms, forget.bank_parts)
    if not _is_a_bank(_uploaded(ledger, forget.bank_parts), terms.shape):
        return Rejected(Reason.BAD_ARGUMENT, f"the parts are not a bank of {terms.name}")
    return None


def is_overtaken(ledger: Reader, name: str, forget: pb.Forget) -> bool:
    """Its bank would bring back whatever a later replacement took out."""
    return pools.life_of(ledger, name).replaced_in > forget.round


def make(
    state: State, proposal: Proposal, source: pb.Rollback | pb.Forget, forgotten: Sequence[str] = ()
) -> None:
    """As a new round, since clients keep banks by round, and so that it has a provable record."""
    ledger, name = state.ledger, proposal.schema
    number = schemas.progress_of(ledger, name).closed_rounds + 1
    banks.put_in_place(ledger, name, number, _uploaded(ledger, source.bank_parts))
    progress = schemas.progress_of(ledger, name)
    record = pb.Round(
        schema=name,
        number=number,
        outcome=pb.OUTCOME_ROLLED_BACK,
        opened_height=state.height,
        closed_height=state.height,
        bank_id=progress.bank_id,
        restored_round=source.round,
        proposal=proposal.number,
        forgotten=forgotten,
    )
    settlement.keep_record(ledger, record)
    schemas.publish(ledger, replace(progress, closed_rounds=number))
    if state.version.keeps_lives:
        ledger.put(replace(pools.life_of(ledger, name), replaced_in=number))
    event = pb.RoundEvent(kind=pb.EVENT_KIND_ROUND_CLOSED, round=number, outcome=record.outcome)
    windows.announce(state, name, event)


def _require_closed(ledger: Reader, name: str, number: int) -> None:
    if number > (last := schemas.progress_of(ledger, name).closed_rounds):
        raise Rejected(Reason.NOT_FOUND, f"{name} has no closed round {number}: its last is {last}")


def _require_parts(ledger: Ledger, terms: Terms, parts: Sequence[bytes]) -> None:
    if len(parts) > (most := terms.bank_bytes // BASIS_PART_BYTES + 1):
        raise Rejected(Reason.TOO_LARGE, f"a bank of {terms.name} takes at most {most} parts")
    schemas.require_parts(ledger, parts)


def _is_a_bank(data: bytes, shape: tuple[int, int]) -> bool:
    """In its one encoding, since a bank's id is the hash of that."""
    if declared_shape(data) != shape:
        return False
    try:
        bank = Bank.decode(data)
    except Rejected:
        return False
    is_in_range = -_LARGEST_VALUE < bank.values.min() <= bank.values.max() < _LARGEST_VALUE
    return bool(is_in_range) and bank.encode() == data


def _bank_id(ledger: Reader, terms: Terms, number: int) -> bytes:
    if not number:
        return terms.origin_id or sha256(encode_empty(*terms.shape))
    (closed,) = ledger.scan(ClosedRound, terms.name, number)
    return pb.Round.FromString(closed.data).bank_id


def _uploaded(ledger: Reader, parts: Sequence[bytes]) -> bytes:
    return b"".join(ledger.scan(BasisPart, part)[0].data for part in parts)
