"""How far back a ledger goes. A pruned one, or one made from a snapshot, lacks older history."""

from priorchain_ledger.errors import Fault, Reason, Rejected
from priorchain_ledger.ledger import Reader
from priorchain_ledger.records import Earliest, Head

NAME = "history"  # the key of the one `Earliest`


def earliest_height(ledger: Reader) -> int:
    """The first height whose block is served. It is 0 if nothing is missing.

    The head of the height before it is always there, and so is the genesis.
    """
    earliest = ledger.get(Earliest, NAME)
    return earliest.height if earliest else 0


def hash_before(ledger: Reader, height: int) -> bytes:
    """The state hash that a stored head, other than that of the genesis, was chained to."""
    if previous := ledger.get(Head, height - 1):
        return previous.state_hash
    earliest = ledger.get(Earliest, NAME)
    if earliest is None or height != earliest.height - 1:
        raise Fault(f"the ledger has no head {height - 1}")
    return earliest.hash_before


def require_height(ledger: Reader, height: int, what: str) -> None:
    if 0 < height < earliest_height(ledger):
        raise pruned(ledger, what)


def pruned(ledger: Reader, what: str) -> Rejected:
    cause = f"this node's earliest height is {earliest_height(ledger)}, so ask an archive node"
    return Rejected(Reason.PRUNED, f"{what} is pruned: {cause}")
