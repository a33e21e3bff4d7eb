"""An agent that sends one given prior in one round."""

from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.client import Client
from priorchain.priors import Prior
from priorchain.roles.journal import Journal
from priorchain.roles.loop import current_round
from priorchain.roles.participant import Participant
from priorchain.roles.seats import require_seat
from priorchain_ledger import PriorchainError


class Stopped(PriorchainError):
    code = "INTERRUPTED"


class Submitter(Participant):
    role = pb.ROLE_AGENT

    def __init__(
        self,
        client: Client,
        key: Key,
        schema: str,
        journal: Journal,
        prior: Prior,
        *,
        account: str | None = None,
    ) -> None:
        super().__init__(client, key, schema, journal, account)
        self._prior, self._round = prior, 0

    def submit(self) -> pb.Round:
        """Use the first round that will take the prior, and return its record once it closes."""
        require_seat(self.client, self.account, self.schema, self.role)
        self.run(until=self._is_over)
        if not self._is_over(self.client.schema_status(self.schema)):
            raise Stopped("stopped before the round closed")
        return self.client.round(self.schema, self._round)

    def _is_over(self, status: pb.SchemaStatus) -> bool:
        return 0 < self._round <= status.closed_rounds

    def _between_rounds(self, status: pb.SchemaStatus) -> bool:
        return not status.opens_in_ms and self._send(status.closed_rounds + 1)

    def _take_turn(self, round: pb.Round) -> bool:
        return self._send(round.number)

    def _send(self, round: int) -> bool:
        self._require_funds()
        self._seal(round, pb.PHASE_SUBMIT, self._prior.data)
        self._round = round
        return True

    def step(self, status: pb.SchemaStatus) -> bool:
        if status.open_round and not self._round and self._sealed_in(status.open_round):
            self._round = status.open_round  # before a restart, or a lost reply
        return super().step(status)

    def _sealed_in(self, number: int) -> bool:
        _, seal = self._sealed(number, pb.PHASE_SUBMIT, self._prior.data)
        return any(
            turn.seal == seal
            for turn in current_round(self.client, self.schema, number).submissions
        )
