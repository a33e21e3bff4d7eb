"""How each reason for being unhealthy begins. Alerts match these words, so they never change."""

DAMAGED = "damaged ledger: "
STOPPED = "stopped: "
BEHIND = "behind: "
WRONG_CLOCK = "wrong clock: "
