"""The one exception tree, and the stable reasons for a refusal."""

from enum import StrEnum


class Reason(StrEnum):
    """Why a request was refused. The values are stored in receipts and never change."""

    BAD_ADDRESS = "BAD_ADDRESS"
    BAD_AMOUNT = "BAD_AMOUNT"
    BAD_ARGUMENT = "BAD_ARGUMENT"
    BAD_FILE = "BAD_FILE"
    BAD_NAME = "BAD_NAME"
    BAD_PASSPHRASE = "BAD_PASSPHRASE"
    BAD_SCHEMA = "BAD_SCHEMA"
    MALFORMED_BALLOT = "MALFORMED_BALLOT"
    MALFORMED_PRIOR = "MALFORMED_PRIOR"
    TOO_LARGE = "TOO_LARGE"
    UNDECODABLE = "UNDECODABLE"

    BAD_SIGNATURE = "BAD_SIGNATURE"
    WRONG_CHAIN = "WRONG_CHAIN"
    NOT_AUTHORISED = "NOT_AUTHORISED"
    NONCE_AHEAD = "NONCE_AHEAD"
    NONCE_USED = "NONCE_USED"
    EXPIRED = "EXPIRED"

    ALREADY_EXISTS = "ALREADY_EXISTS"
    NOT_FOUND = "NOT_FOUND"
    PRUNED = "PRUNED"
    LIMIT_REACHED = "LIMIT_REACHED"
    MEMPOOL_FULL = "MEMPOOL_FULL"

    ALREADY_ACTED = "ALREADY_ACTED"
    BALANCE_TOO_LOW = "BALANCE_TOO_LOW"
    MODEL_MISMATCH = "MODEL_MISMATCH"
    NO_VALIDATOR = "NO_VALIDATOR"
    NOT_REGISTERED = "NOT_REGISTERED"
    NOT_SEATED = "NOT_SEATED"
    OUT_OF_PHASE = "OUT_OF_PHASE"
    SEAL_MISMATCH = "SEAL_MISMATCH"
    STAKE_TOO_LOW = "STAKE_TOO_LOW"


class PriorchainError(Exception):
    """Anything that Priorchain raises on purpose. The message is one line for a person."""

    code: str = "ERROR"
    exit_status: int = 1


class Rejected(PriorchainError, ValueError):
    """The sender's fault. The node carries on."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.code = reason.value


class Fault(PriorchainError):
    """A broken disk, a block that does not verify, or an impossible state. The node stops."""

    code = "FAULT"


class Damaged(Fault):
    """The ledger no longer holds what was written to it."""
