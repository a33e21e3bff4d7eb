"""The validator's loop: score each prior, and then appraise their aggregate."""

from collections.abc import Iterable
from typing import Protocol

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.keys import Key
from priorchain.client import Client
from priorchain.priors import Bank, Prior
from priorchain.roles.journal import Journal
from priorchain.roles.participant import Participant


class Judge(Protocol):
    """Gains over model + bank, in micro-nats per token. None abstains."""

    def score(self, bank: Bank, priors: list[Prior]) -> list[int] | None: ...

    def appraise(self, bank: Bank, aggregate: Prior) -> list[int] | None: ...


def ballot(gains: Iterable[int], limit: int) -> bytes:
    """Clipped, since one extreme prior must not make the whole ballot malformed."""
    return wire.encode(pb.Ballot(gains=[max(-limit, min(gain, limit)) for gain in gains]))


class Validator(Participant):
    role = pb.ROLE_VALIDATOR

    def __init__(
        self,
        client: Client,
        key: Key,
        schema: str,
        journal: Journal,
        judge: Judge,
        *,
        account: str | None = None,
    ) -> None:
        super().__init__(client, key, schema, journal, account)
        self.judge = judge
        self._abstained_in: tuple[int, int] | None = None

    def _take_turn(self, round: pb.Round) -> bool:
        if self._abstained_in == (round.number, round.phase):
            return False
        gains = self._gains(round)
        if gains is None:
            self._abstained_in = round.number, round.phase
            self._say(
                f"round {round.number}: abstaining, for want of usable text or privacy budget"
            )
            return False
        self._seal(round.number, round.phase, ballot(gains, self.client.status().max_gain))
        return True

    def _gains(self, round: pb.Round) -> list[int] | None:
        bank = self.client.bank(self.schema, round.number - 1)
        if round.phase == pb.PHASE_APPRAISE:
            return self.judge.appraise(bank, self.client.prior(round.aggregate.id))
        opened = [turn.prior_id for turn in round.submissions if turn.act == pb.ACT_OPENED]
        return self.judge.score(bank, [self.client.prior(prior_id) for prior_id in opened])
