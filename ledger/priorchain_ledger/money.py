"""Balances, stake and unbonding. Tokens only ever move, so the supply cannot change."""

from dataclasses import replace
from enum import StrEnum

from priorchain_ledger.errors import Fault, Reason, Rejected
from priorchain_ledger.ledger import Ledger, Reader
from priorchain_ledger.records import Holding, Release, Unbonding
from priorchain_ledger.values import ZERO, Address, Amount

MAX_UNBONDINGS = 32


class Pool(StrEnum):
    FREE = "free"
    STAKED = "staked"
    UNBONDING = "unbonding"
    BONDED = "bonded"
    REWARDS = "rewards"  # owned by a schema
    BURNED = "burned"  # owned by nobody


Place = tuple[str, Pool]
BURNED: Place = ("", Pool.BURNED)


def held(ledger: Reader, owner: str, pool: Pool) -> Amount:
    holding = ledger.get(Holding, owner, pool)
    return holding.amount if holding else ZERO


def move(ledger: Ledger, amount: Amount, *, source: Place, target: Place) -> None:
    _shift(ledger, amount, source, held(ledger, *source), target)


def spend(ledger: Ledger, owner: Address, amount: Amount, *, target: Place, verb: str) -> None:
    """Move tokens out of a free balance, or refuse."""
    balance = require_balance(ledger, owner, amount, verb=verb)
    _shift(ledger, amount, (owner, Pool.FREE), balance, target)


def require_balance(ledger: Reader, owner: Address, amount: Amount, *, verb: str) -> Amount:
    """Return the free balance, if it covers the amount. `verb` words the refusal."""
    balance = held(ledger, owner, Pool.FREE)
    if amount > balance:
        raise Rejected(Reason.BALANCE_TOO_LOW, f"cannot {verb} {amount}: the balance is {balance}")
    return balance


def _shift(ledger: Ledger, amount: Amount, source: Place, available: Amount, target: Place) -> None:
    if not 0 <= amount <= available:
        raise Fault(f"cannot move {amount} out of {source}, which holds {available}")
    if amount:
        ledger.put(Holding(*source, available - amount))
        ledger.put(Holding(*target, held(ledger, *target) + amount))


def transfer(ledger: Ledger, owner: Address, recipient: Address, amount: Amount) -> None:
    spend(ledger, owner, amount, target=(recipient, Pool.FREE), verb="transfer")


def stake(ledger: Ledger, owner: Address, amount: Amount) -> None:
    spend(ledger, owner, amount, target=(owner, Pool.STAKED), verb="stake")


def unstake(ledger: Ledger, owner: Address, amount: Amount, now: int) -> None:
    staked = held(ledger, owner, Pool.STAKED)
    if amount > staked:
        raise Rejected(Reason.STAKE_TOO_LOW, f"cannot unstake {amount}: the stake is {staked}")
    if len(ledger.scan(Unbonding, owner)) >= MAX_UNBONDINGS:
        raise Rejected(
            Reason.LIMIT_REACHED, f"{MAX_UNBONDINGS} unbondings are under way: wait for one to end"
        )
    entry = ledger.get(Unbonding, owner, now) or Unbonding(owner, now, ZERO)
    move(ledger, amount, source=(owner, Pool.STAKED), target=(owner, Pool.UNBONDING))
    ledger.put(replace(entry, amount=entry.amount + amount))
    ledger.put(Release(now, owner))


def advance(ledger: Ledger, owner: Address, fee: Amount) -> Amount:
    """Free what the balance lacks for a fee, if the stake has that much. Returns the sum freed."""
    lacking = fee - held(ledger, owner, Pool.FREE)
    if not 0 < lacking <= held(ledger, owner, Pool.STAKED):
        return ZERO
    move(ledger, lacking, source=(owner, Pool.STAKED), target=(owner, Pool.FREE))
    return lacking


def release(ledger: Ledger, due: Release) -> None:
    owner = due.owner
    (entry,) = ledger.scan(Unbonding, owner, due.since)
    move(ledger, entry.amount, source=(owner, Pool.UNBONDING), target=(owner, Pool.FREE))
    ledger.delete(Unbonding, *entry.key())
    ledger.delete(Release, *due.key())


def slash(ledger: Ledger, owner: Address, percent: int) -> Amount:
    """Burn a share of a stake, including what is unbonding. Returns the sum burned."""
    burned = held(ledger, owner, Pool.STAKED).share(percent, 100)
    move(ledger, burned, source=(owner, Pool.STAKED), target=BURNED)
    for entry in ledger.scan(Unbonding, owner):
        cut = entry.amount.share(percent, 100)
        move(ledger, cut, source=(owner, Pool.UNBONDING), target=BURNED)
        ledger.put(replace(entry, amount=entry.amount - cut))
        burned += cut
    return burned
