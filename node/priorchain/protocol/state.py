"""What every step of a block works on."""

from dataclasses import dataclass

from priorchain import v1 as pb
from priorchain.chain.parameters import Parameters
from priorchain_ledger import Address, Amount
from priorchain_ledger.ledger import Ledger
from priorchain_ledger.records import Payout


@dataclass(frozen=True)
class State:
    ledger: Ledger
    chain_id: str
    parameters: Parameters
    height: int
    now: int  # running time, in milliseconds


def note_payout(
    state: State,
    address: Address,
    cause: pb.Cause.ValueType,
    amount: Amount,
    *,
    schema: str = "",
    round: int = 0,
) -> None:
    if amount:
        state.ledger.put(Payout(address, state.height, schema, cause, round, amount))
