"""Opening what an earlier process sealed. That takes only the journal: no text and no model."""

from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.client import Client
from priorchain.roles.journal import Journal
from priorchain.roles.loop import current_round
from priorchain.roles.participant import Participant, turns_of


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
        self.role = role

    def open_if_due(self) -> None:
        if self._owes(status := self.client.schema_status(self.schema)):
            self.step(status)

    def wait_and_open(self) -> None:
        if self._owes(self.client.schema_status(self.schema)):
            self._say("waiting to open an earlier seal, before stopping")
            self.run(until=lambda status: not self._owes(status))

    def _owes(self, status: pb.SchemaStatus) -> bool:
        if not status.open_round:
            return False
        round = current_round(self.client, self.schema, status.open_round)
        return self._has_part_in(round.phase) and any(
            turn.address == self.account
            and turn.act == pb.ACT_SEALED
            and self.journal.opening(turn.seal) is not None
            for turn in turns_of(round)
        )

    def _take_turn(self, round: pb.Round) -> bool:
        return False
