"""The ledger: identities, money, stake, round records and the state hash, in SQLite.

Only `store` and the modules around it load SQLAlchemy, so a wallet starts quickly.
"""

from priorchain_ledger.errors import Damaged, Fault, PriorchainError, Reason, Rejected
from priorchain_ledger.values import Address, Amount

__all__ = ["Address", "Amount", "Damaged", "Fault", "PriorchainError", "Reason", "Rejected"]
