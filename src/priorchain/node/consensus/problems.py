"""How each reason for being unhealthy begins. Alerts match these words, so they never change."""

DAMAGED = "damaged ledger: "
STOPPED = "stopped: "
BEHIND = "behind: "
WRONG_CLOCK = "wrong clock: "

HOW_TO_SYNC = (
    "To go on from a snapshot, run `priorchain node sync HOST:PORT --trust HEIGHT:HASH` on the "
    "stopped node"
)
