"""Becoming a member: a name, a stake and the seats. Only what the chain lacks is sent."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from priorchain import v1 as pb
from priorchain.chain.file_model import FileModel
from priorchain.chain.keys import Key
from priorchain.chain.parameters import Parameters
from priorchain.chain.staking_fee import staking_fee
from priorchain.client import Client
from priorchain.priors import Schema
from priorchain.roles.costs import SMALL_TRANSACTION, Costs
from priorchain.roles.seats import allowed_roles, held_roles, title
from priorchain_ledger import Address, Amount, Reason, Rejected
from priorchain_ledger.values import check_name


class SentStake(FileModel):
    version: Literal[1] = 1
    transaction_id: str = Field(pattern="^[0-9a-f]{64}$")


@dataclass(frozen=True)
class Enrolment:
    client: Client
    schema: Schema
    address: Address
    stake_file: Path  # holds the id of a stake that may be on its way
    roles: tuple[pb.Role.ValueType, ...]  # all that it will play
    new_name: str | None
    stake: Amount  # in all
    new_stake: Amount
    new_seats: tuple[pb.Role.ValueType, ...]

    @classmethod
    def plan(
        cls,
        client: Client,
        schema: Schema,
        address: Address,
        stake_file: Path,
        *,
        name: str,
        stake: Amount | None,
    ) -> Self:
        """`stake` is the total to reach. By default it is the least that a seat needs."""
        if client.schema_status(schema.name).is_closed:
            raise Rejected(Reason.NOT_AUTHORISED, f"the admins of {schema.name} have closed it")
        _await_earlier_stake(client, stake_file)
        account, least = client.account(address), schema.rules.min_stake
        roles = allowed_roles(client, schema.name, address)
        if not roles:
            cause = f"{address} is not on the allow-list of {schema.name}, or was expelled"
            raise Rejected(Reason.NOT_AUTHORISED, cause)
        total = Amount(max(account.staked, least if stake is None else stake))
        if total < least:
            cause = f"a seat in {schema.name} needs a stake of {least}, and --stake is {stake}"
            raise Rejected(Reason.STAKE_TOO_LOW, cause)
        held = held_roles(client, schema.name, address)
        # The agent's seat is last: with it, others take the member to have arrived.
        seats = tuple(role for role in reversed(roles) if role not in held)
        new_name = None if account.name else name
        return cls(
            client,
            schema,
            address,
            stake_file,
            tuple(roles),
            new_name,
            total,
            total - account.staked,
            seats,
        )

    def for_operating_key(self) -> Self:
        """Such a key can take no seat, so it plays the roles that its owner has taken."""
        held = tuple(role for role in self.roles if role not in self.new_seats)
        if self.new_stake or not held:
            join = f"priorchain member join {self.schema.name} --key KEY --stake {self.stake}"
            cause = f"an operating key cannot {', '.join(self.steps)}: its owner must run `{join}`"
            raise Rejected(Reason.NOT_AUTHORISED, cause)
        return replace(self, roles=held, new_seats=())

    @property
    def steps(self) -> list[str]:
        return [
            *([f"register as {self.new_name}"] if self.new_name else []),
            *([f"stake {self.new_stake}"] if self.new_stake else []),
            *(f"take a seat as {title(role)}" for role in self.new_seats),
        ]

    def check(self) -> None:
        """Refuse now what the node would refuse halfway."""
        if self.new_name:
            self._check_name(self.new_name)
        for role in self.new_seats:
            self._check_room(role)
        costs = Costs.of(self.client, self.schema)
        fees = costs.parameters
        kept = (
            self._bond(fees)
            + costs.round_fees(self.roles)
            + staking_fee(self.client.chain_id, fees)
        )
        needed = self.new_stake + self._fees(fees) + kept
        balance = Amount(self.client.account(self.address).balance)
        if (self.new_stake or self.new_seats) and balance < needed:
            raise Rejected(
                Reason.BALANCE_TOO_LOW,
                f"joining {self.schema.name} takes {needed}: a stake of {self.new_stake}, a bond "
                f"of {self._bond(fees)} and fees. The balance of {self.address} is {balance}"
                + (
                    ""
                    if balance
                    else ": send it tokens, or if it is an operating key add --account"
                ),
            )

    def costs(self) -> Iterator[str]:
        costs = Costs.of(self.client, self.schema)
        fees = costs.parameters
        if self.steps:
            yield f"Will {', '.join(self.steps)}, for at most {self._fees(fees)} in fees."
        else:
            yield f"Already seated in {self.schema.name}, with a stake of {self.stake}."
        each_round = f"Each round will cost up to about {costs.round_fees(self.roles)} in fees"
        if bond := self._bond(fees):
            each_round += f", and lock a bond of {bond}, which is burned if the prior does harm"
        yield f"{each_round}."

    def carry_out(self, key: Key) -> None:
        """Some of it may have been done since it was planned, and is not done again."""
        account = self.client.account(self.address)
        if self.new_name and not account.name:
            self.client.register(key, self.new_name)
        if (missing := min(self.new_stake, self.stake - account.staked)) > 0:
            self.client.stake(key, missing, on_id=self._note_stake)
            self.stake_file.unlink()
        held = held_roles(self.client, self.schema.name, self.address)
        for role in self.new_seats:
            if role not in held:
                self.client.join(key, self.schema.name, role)

    def _note_stake(self, transaction_id: bytes) -> None:
        SentStake(transaction_id=transaction_id.hex()).save(self.stake_file, overwrite=True)

    def _check_name(self, name: str) -> None:
        try:
            self.client.identity(check_name(name))
        except Rejected as refusal:
            if refusal.reason != Reason.NOT_FOUND:
                raise
        else:
            raise Rejected(
                Reason.ALREADY_EXISTS, f"the name {name} is taken: choose one with --name"
            )

    def _check_room(self, role: pb.Role.ValueType) -> None:
        stakes = [s.stake for s in self.client.seats(schema=self.schema.name) if s.role == role]
        if len(stakes) >= self.schema.rules.seats(role) and self.stake <= min(stakes):
            remedy = f"a --stake of more than {Amount(min(stakes))} would get one"
            raise Rejected(Reason.STAKE_TOO_LOW, f"every {title(role)} seat is taken: {remedy}")

    def _bond(self, fees: Parameters) -> Amount:
        return fees.bond(self.stake) if pb.ROLE_AGENT in self.roles else Amount(0)

    def _fees(self, fees: Parameters) -> Amount:
        return Amount(len(self.steps) * fees.transaction_fee(SMALL_TRANSACTION))


def _await_earlier_stake(client: Client, file: Path) -> None:
    """A process that was killed may have left one queued, and the balance does not show it yet."""
    if not file.exists():
        return
    try:
        client.await_receipt(bytes.fromhex(SentStake.load(file).transaction_id))
    except Rejected as refusal:
        if refusal.reason not in (Reason.NOT_FOUND, Reason.PRUNED):
            raise
    file.unlink()
