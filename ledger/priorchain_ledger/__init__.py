"""The ledger: identities, money, stake, round records and the state hash, in SQLite.

Only `store`, `tables` and `supply` load SQLAlchemy, so a wallet that uses the rest starts quickly.
"""

from priorchain_ledger.errors import Fault, PriorchainError, Reason, Rejected
from priorchain_ledger.values import Address, Amount

__all__ = ["Address", "Amount", "Fault", "PriorchainError", "Reason", "Rejected"]
