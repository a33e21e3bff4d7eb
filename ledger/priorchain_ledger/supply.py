"""The supply invariant: checked against the tables, and then against each block's writes."""

from priorchain_ledger.errors import Fault
from priorchain_ledger.ledger import Reader, Writes
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Holding, Turn, Unbonding
from priorchain_ledger.store import Snapshot
from priorchain_ledger.values import Amount


class Supply:
    """Running totals, so that checking a block costs no more than its writes."""

    def __init__(self, ledger: Snapshot, genesis_supply: Amount) -> None:
        self._genesis_supply = genesis_supply
        self.pools = {pool: ledger.total(Holding, "amount", pool=pool) for pool in Pool}
        self._unbonding = ledger.total(Unbonding, "amount")
        self._bonds = ledger.total(Turn, "bond") - ledger.total(Turn, "burned")
        self._check(ledger.head().height)

    def add_block(self, before: Reader, writes: Writes, height: int) -> None:
        """`before` is the ledger without these writes."""
        for kind in (Holding, Unbonding, Turn):
            for key, record in writes.get(kind, {}).items():
                self._count(before.get(kind, *key), -1)
                self._count(record, +1)
        self._check(height)

    def _count(self, record: object, sign: int) -> None:
        match record:
            case Holding():
                self.pools[Pool(record.pool)] += sign * record.amount
            case Unbonding():
                self._unbonding += sign * record.amount
            case Turn():
                self._bonds += sign * (record.bond - record.burned)

    def _check(self, height: int) -> None:
        for what, found, expected in [
            ("the supply", Amount(sum(self.pools.values())), self._genesis_supply),
            ("unbonding stake", self.pools[Pool.UNBONDING], self._unbonding),
            ("the sum of bonds", self.pools[Pool.BONDED], self._bonds),
        ]:
            if found != expected:
                raise Fault(f"at height {height}, {what} is {found} but should be {expected}")


def check_supply(ledger: Snapshot, genesis_supply: Amount) -> dict[Pool, Amount]:
    """Return the total of each pool, or raise if a token is missing or unaccounted for."""
    return Supply(ledger, genesis_supply).pools
