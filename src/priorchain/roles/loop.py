"""What every loop does: read a schema's status, do what is owed, and wait for an event."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from priorchain import v1 as pb
from priorchain.client import Client, Unavailable
from priorchain.client.queries import Queries
from priorchain_ledger import Reason, Rejected

log = logging.getLogger(__name__)

POLL_SECONDS = 2.0  # seats change without a round event
# After a failover, the next node may lack what the status spoke of: not yet, or no longer.
_STALE = (Reason.NOT_FOUND, Reason.PRUNED)


def current_round(client: Client, schema: str, number: int) -> pb.Round:
    """It may still be open, and then has no proof. A client with `trust` still checks the banks."""
    return Queries.round(client, schema, number)


class OnceLogger:
    """It logs a message once, however many steps in a row would say it."""

    def __init__(self) -> None:
        self._last = ""

    def __call__(self, message: str) -> None:
        if message and message != self._last:
            log.info("%s", message)
        self._last = message


class Loop(ABC):
    def __init__(self, client: Client, schema: str) -> None:
        self.client, self.schema = client, schema
        self._say, self._is_stopping = OnceLogger(), False

    def run(self, until: Callable[[pb.SchemaStatus], bool] = lambda status: False) -> None:
        """Take part until the condition holds. It waits for a node that is away."""
        while not self._is_stopping:
            status = None
            try:
                status = self.client.schema_status(self.schema)
                self._observe(status)
                if self._is_stopping or until(status):
                    return
                if not self.step(status):
                    self._await_event(after=status.last_event)
            except (Unavailable, Rejected) as error:
                if isinstance(error, Rejected) and (status is None or error.reason not in _STALE):
                    raise
                if not self._is_stopping:
                    self._say(f"{error}; trying again")
                    time.sleep(POLL_SECONDS)

    def stop(self) -> None:
        """Make `run` return after its current step. Safe from a signal handler."""
        self._is_stopping = True

    @abstractmethod
    def step(self, status: pb.SchemaStatus) -> bool:
        """Send what is owed now, if anything. Returns whether it sent something."""

    def _observe(self, status: pb.SchemaStatus) -> None:  # noqa: B027
        """It sees every status, also the last one."""

    def _await_event(self, after: int) -> None:
        next(self.client.watch_rounds(self.schema, after=after, duration=POLL_SECONDS), None)
