"""Operating keys, which let an account's agent and validator run without its own key."""

from priorchain_ledger.errors import Reason, Rejected
from priorchain_ledger.ledger import Ledger
from priorchain_ledger.records import Operator
from priorchain_ledger.values import Address

MAX_OPERATORS = 16


def authorise(ledger: Ledger, account: Address, operator: Address) -> None:
    if operator == account:
        raise Rejected(Reason.BAD_ARGUMENT, "an account's own key cannot be its operating key")
    if ledger.get(Operator, account, operator):
        raise Rejected(Reason.ALREADY_EXISTS, f"{operator} already operates {account}")
    if len(ledger.scan(Operator, account)) >= MAX_OPERATORS:
        cause = f"{account} has {MAX_OPERATORS} operating keys: revoke one first"
        raise Rejected(Reason.LIMIT_REACHED, cause)
    ledger.put(Operator(account, operator))


def revoke(ledger: Ledger, account: Address, operator: Address) -> None:
    if ledger.get(Operator, account, operator) is None:
        raise Rejected(Reason.NOT_FOUND, f"{operator} is not an operating key of {account}")
    ledger.delete(Operator, account, operator)
