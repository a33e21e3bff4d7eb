"""Opening what an earlier process sealed. That takes only the journal: no text and no model."""

from contextlib import suppress

from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.client import Client, Unavailable
from priorchain.roles.journal import Journal
from priorchain.roles.loop import OnceLogger
from priorchain.roles.participant import Participant


class Opener(Participant):
    """A seal that is never opened costs a tenth of the bond, or a validator's pay."""

    def __init__(
        self,
        client: Client,
        key: Key,
        schema: str,
        journal: Journal,
        role: pb.Role.ValueType,
        *,
        account: str | None = None,
    ) -> None:
        super().__init__(client, key, schema, journal, account)
        self.role, self._announce = role, OnceLogger()

    def open_if_due(self) -> None:
        if self.journal.has_openings():
            status = self.client.schema_status(self.schema)
            if self._owes(status):
                self.step(status)

    def wait_and_open(self) -> None:
        """For a prior, it waits for the window in which to open, and for a node that is away.

        A ballot has no bond, so it is opened only if it is due.
        """
        if self.role == pb.ROLE_VALIDATOR:
            with suppress(Unavailable):
                self.open_if_due()
        elif self.journal.has_openings():
            try:
                self.client.status()
            except Unavailable:
                self._announce(
                    "a sealed prior is still to be opened, or it costs a tenth of its bond, so "
                    "waiting for the node. Interrupt again to stop at once"
                )
            self.run(until=self._is_settled)

    def _is_settled(self, status: pb.SchemaStatus) -> bool:
        if not self._owes(status):
            return True
        self._announce(
            f"round {status.open_round}: waiting to open a seal before stopping, as one left "
            "unopened costs tokens. Interrupt again to stop at once"
        )
        return False

    def _take_turn(self, round: pb.Round) -> bool:
        return False
