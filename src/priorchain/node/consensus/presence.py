"""Which followers of the embedded engine are up. They sign no blocks, so they greet the orderer."""

import time

from priorchain import v1 as pb
from priorchain.chain.keys import Key, verifies
from priorchain.node.consensus import clock
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import digest

GREETING_SECONDS = 2.0
ABSENT_AFTER_SECONDS = 3 * GREETING_SECONDS


def greeting(key: Key, chain_id: str) -> pb.GreetRequest:
    now = clock.wall_ms()
    return pb.GreetRequest(
        node_key=key.public, time_ms=now, signature=key.sign(_signed(chain_id, now))
    )


class Roll:
    """When each node last greeted. The caller admits only registered nodes, which bounds it."""

    def __init__(self, chain_id: str) -> None:
        self._chain_id = chain_id
        self._heard: dict[bytes, tuple[int, float]] = {}  # by its clock, and by ours

    def hear(self, greeting: pb.GreetRequest) -> None:
        key, signed = greeting.node_key, _signed(self._chain_id, greeting.time_ms)
        if not verifies(key, greeting.signature, signed):
            raise Rejected(Reason.BAD_SIGNATURE, "that node did not sign this greeting")
        last_ms, _ = self._heard.get(key, (0, 0))
        if greeting.time_ms > last_ms:  # or a replay could stand in for a node that has stopped
            self._heard[key] = greeting.time_ms, time.monotonic()

    def present(self) -> set[bytes]:
        since = time.monotonic() - ABSENT_AFTER_SECONDS
        return {key for key, (_, heard) in self._heard.copy().items() if heard > since}


def _signed(chain_id: str, time_ms: int) -> bytes:
    return digest("greeting/1", chain_id, time_ms)
