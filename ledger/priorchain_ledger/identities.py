"""One unique name for each registered key."""

from priorchain_ledger.errors import Reason, Rejected
from priorchain_ledger.ledger import Ledger
from priorchain_ledger.records import Identity, Name
from priorchain_ledger.values import Address, check_name


def register(ledger: Ledger, public_key: bytes, name: str) -> None:
    check_name(name)
    address = Address.of(public_key)
    if identity := ledger.get(Identity, address):
        raise Rejected(Reason.ALREADY_EXISTS, f"{address} is already registered as {identity.name}")
    if taken := ledger.get(Name, name):
        raise Rejected(Reason.ALREADY_EXISTS, f"the name {name} belongs to {taken.address}")
    ledger.put(Identity(address, name, public_key))
    ledger.put(Name(name, address))
