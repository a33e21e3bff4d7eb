"""What a round may cost an account, in fees and in its bond."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from priorchain import v1 as pb
from priorchain.chain.parameters import Parameters
from priorchain.client import Client
from priorchain.priors import Schema
from priorchain.roles.seats import ROLES
from priorchain_ledger import Amount, Reason, Rejected

SMALL_TRANSACTION = 512  # bytes: more than a registration, a join, a seal or a ballot of ten takes
_SEAT_BYTES, _GAIN_BYTES = 128, 6  # the second with its verdict on work
_TURNS = {pb.ROLE_AGENT: 2, pb.ROLE_VALIDATOR: 4}  # transactions in a round


@dataclass(frozen=True)
class Costs:
    schema: Schema
    parameters: Parameters  # only the fees and the bond are the chain's

    @classmethod
    def of(cls, client: Client, schema: Schema) -> Self:
        told = client.status()
        parameters = Parameters(
            fee=Amount(told.fee),
            fee_per_byte=Amount(told.fee_per_byte),
            min_bond=Amount(told.min_bond),
            bond_percent=told.bond_percent,
        )
        return cls(schema, parameters)

    def round_fees(self, roles: Iterable[pb.Role.ValueType]) -> Amount:
        """At most."""
        fee = self.parameters.transaction_fee(SMALL_TRANSACTION)
        per_byte = self.parameters.fee_per_byte
        return Amount(sum(_TURNS[role] * fee + self._bytes(role) * per_byte for role in roles))

    def require_in_hand(self, account: pb.Account) -> None:
        """Before sealing a prior. One that could not be opened would burn a part of its bond."""
        bond, fees = self.parameters.bond(Amount(account.staked)), self.round_fees(ROLES)
        if account.balance < bond + fees:
            cause = f"a round takes a bond of {bond} and up to {fees} in fees"
            raise Rejected(
                Reason.BALANCE_TOO_LOW, f"{cause}: the balance is {Amount(account.balance)}"
            )

    def _bytes(self, role: pb.Role.ValueType) -> int:
        """The largest ballot or prior. Whoever opens a round also pays to store it."""
        from priorchain.priors.prior import largest_size  # NumPy is slow to load

        rules, shape = self.schema.rules, self.schema.shape
        if role == pb.ROLE_VALIDATOR:
            return _GAIN_BYTES * rules.agent_seats
        record = _SEAT_BYTES * (rules.agent_seats + rules.validator_seats)
        return largest_size(*shape) + record + math.prod(shape) * 9 // 16  # a sixteenth of a bank
