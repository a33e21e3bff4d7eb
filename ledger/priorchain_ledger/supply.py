"""The supply invariant, checked against what is really in the tables."""

from priorchain_ledger.errors import Fault
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Holding, Turn, Unbonding
from priorchain_ledger.store import Snapshot
from priorchain_ledger.values import Amount


def check_supply(ledger: Snapshot, genesis_supply: Amount) -> dict[Pool, Amount]:
    """Return the total of each pool, or raise if a token is missing or unaccounted for."""
    totals = {pool: ledger.total(Holding, "amount", pool=pool) for pool in Pool}
    live_bonds = ledger.total(Turn, "bond") - ledger.total(Turn, "burned")
    for what, found, expected in [
        ("the supply", Amount(sum(totals.values())), genesis_supply),
        ("unbonding stake", totals[Pool.UNBONDING], ledger.total(Unbonding, "amount")),
        ("the sum of bonds", totals[Pool.BONDED], live_bonds),
    ]:
        if found != expected:
            height = ledger.head().height
            raise Fault(f"at height {height}, {what} is {found} but should be {expected}")
    return totals
