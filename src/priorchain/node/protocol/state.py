"""What every step of a block works on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from priorchain import v1 as pb
from priorchain.chain.dialects import Dialect
from priorchain.chain.genesis import Genesis
from priorchain.chain.parameters import Parameters
from priorchain_ledger import Address, Amount
from priorchain_ledger.ledger import Ledger
from priorchain_ledger.records import OpenRound, Payout, Power


class Budget(Protocol):
    """The work that is left in one block."""

    def admit(self, raw: bytes) -> bool:
        """Take a transaction's work out of it, if there is that much."""

    def close_windows(self) -> None:
        """Spend the rest on windows that are due."""


@dataclass(frozen=True, kw_only=True)
class Version:
    """Everything in which protocol versions differ. `versions.py` has one for each."""

    number: int
    # The fields and actions that it accepts, and their encoding.
    dialect: Dialect
    budget: Callable[["State"], Budget]
    # The bytes that an action stores beyond its own, and pays for.
    stored_bytes: Callable[["State", pb.Action], int]
    # Before and after a schema is created.
    check_charter: Callable[["State", pb.Schema], None]
    grant_charter: Callable[["State", pb.Schema], None]
    # Before a round's last phase.
    excuse_absent: Callable[["State", OpenRound], None]
    # From the ids of the nodes that signed the last block, to what the engine must be told.
    update_power: Callable[["State", Sequence[bytes]], list[Power]]
    # The last step of a block. It returns the digest of the block's writes.
    commit: Callable[["State"], bytes]
    # Otherwise a block's second payout to an account for one cause replaces the first one's row.
    numbers_payouts: bool
    stake_pays_to_unstake: bool
    # Whether it notes who funded each schema, and when its bank was replaced.
    keeps_lives: bool = False


@dataclass(frozen=True)
class State:
    ledger: Ledger
    genesis: Genesis
    version: Version
    height: int
    time: int  # milliseconds since the Unix epoch
    now: int  # running time, in milliseconds

    @property
    def chain_id(self) -> str:
        return self.genesis.chain_id

    @property
    def parameters(self) -> Parameters:
        return self.genesis.parameters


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
        key = (address, state.height, schema, cause)
        serial = len(state.ledger.drafted(Payout, *key)) if state.version.numbers_payouts else 0
        state.ledger.put(Payout(*key, serial, round, amount))
