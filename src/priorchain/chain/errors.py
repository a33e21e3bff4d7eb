"""The errors that a node raises and a client catches."""

from priorchain_ledger import PriorchainError, Reason, Rejected


class Unavailable(PriorchainError):
    """The node could not be reached, or did not answer in time."""

    code = "UNAVAILABLE"


class Busy(Unavailable):
    """The node has no room for this call now. Nothing was done, so try again shortly."""

    code = "BUSY"


def refusal(reason: str, message: str) -> PriorchainError:
    if reason in Reason.__members__:
        return Rejected(Reason(reason), message)
    return PriorchainError(f"{reason}: {message}")  # from a newer node
