"""The genesis file: every token that will exist, the first nodes, and the parameters."""

import json
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate
from typing import Literal, Self

from pydantic import Field, model_validator

from priorchain.chain.file_model import (
    CheckedAddress,
    EngineName,
    FileModel,
    Peer,
    PublicKey,
    Tokens,
)
from priorchain.chain.parameters import Parameters
from priorchain_ledger import Amount
from priorchain_ledger.hashing import digest
from priorchain_ledger.values import MAX_SUPPLY, UNITS_PER_TOKEN, ZERO


def voting_power(stake: int) -> int:
    """Whole tokens, so the whole supply stays far below CometBFT's limit of 2^60."""
    return stake // UNITS_PER_TOKEN


class GenesisAccount(FileModel):
    address: CheckedAddress
    balance: Tokens
    stake: Tokens = ZERO
    node_key: PublicKey | None = None
    peer: Peer | None = None  # where other nodes first look for this one, on CometBFT

    @model_validator(mode="after")
    def _check_node_stake(self) -> Self:
        if self.node_key and not voting_power(self.stake):
            raise ValueError("an account with a node needs a stake of at least 1")
        if self.peer and not self.node_key:
            raise ValueError("an account with a peer address needs a node key")
        return self


class Genesis(FileModel):
    """On the embedded engine, the first account with a node key orders the blocks."""

    version: Literal[1] = 1
    # The rules of block 1. A file that leaves it out has always meant 1.
    protocol_version: Literal[1, 2, 3] = 1
    chain_id: str = Field(pattern=r"^[a-z0-9][a-z0-9._-]{0,49}$")
    engine: EngineName = "embedded"
    time_ms: int = Field(ge=0, lt=2**53)
    parameters: Parameters = Parameters()
    accounts: tuple[GenesisAccount, ...] = ()

    @model_validator(mode="after")
    def _check_accounts(self) -> Self:
        _check_unique("address", (account.address for account in self.accounts))
        _check_unique("node key", (key.hex() for key in self.node_keys))
        if self.supply > MAX_SUPPLY:
            raise ValueError(f"the supply is {self.supply}; the limit is {Amount(MAX_SUPPLY)}")
        if len(self.node_keys) > self.parameters.max_nodes:
            raise ValueError(f"there are more than {self.parameters.max_nodes} nodes")
        return self

    @property
    def supply(self) -> Amount:
        return Amount(sum(account.balance + account.stake for account in self.accounts))

    @property
    def node_keys(self) -> list[bytes]:
        return [account.node_key for account in self.accounts if account.node_key]

    @property
    def voters(self) -> dict[bytes, int]:
        """The keys that sign block 1, and their power."""
        if self.engine == "embedded":
            return dict.fromkeys(self.node_keys[:1], 1)
        return {a.node_key: voting_power(a.stake) for a in self.accounts if a.node_key}

    @property
    def tolerated_failures(self) -> int:
        """How many nodes may fail or lie, whichever they are: they must hold under a third."""
        powers = sorted(self.voters.values(), reverse=True)
        return sum(3 * lost < sum(powers) for lost in accumulate(powers))

    def canonical(self) -> bytes:
        """Its meaning, however the file was laid out.

        Every field is written, so a later version must leave out a new one while it is unused.
        """
        fields = self.model_dump(mode="json", exclude_none=True)
        return json.dumps(fields, sort_keys=True, separators=(",", ":")).encode()

    @property
    def id(self) -> bytes:
        return digest("genesis/1", self.canonical())


def _check_unique(what: str, values: Iterable[str]) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"{what} {value} is listed {count} times")
