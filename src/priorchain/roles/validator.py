"""The validator's loop: score each prior, and then appraise their aggregate."""

from collections.abc import Iterable
from typing import Protocol

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.keys import Key
from priorchain.client import Client
from priorchain.priors import Bank, Prior
from priorchain.roles.journal import Journal
from priorchain.roles.participant import Metered, Participant
from priorchain.roles.seats import held_roles
from priorchain_ledger import PriorchainError


class Judge(Protocol):
    """Gains over model + bank, in micro-nats per token. None abstains."""

    def score(self, bank: Bank, priors: list[Prior]) -> list[int] | None: ...

    def appraise(self, bank: Bank, aggregate: Prior) -> list[int] | None: ...


def ballot(gains: Iterable[int], limit: int) -> bytes:
    """Clipped, since one extreme prior must not make the whole ballot malformed."""
    return wire.encode(pb.Ballot(gains=[max(-limit, min(gain, limit)) for gain in gains]))


class BudgetSpent(PriorchainError):
    """The validator can vote no more."""

    code = "BUDGET_SPENT"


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

    def step(self, status: pb.SchemaStatus) -> bool:
        """Rounds would wait for a seat whose budget is spent, so it is given up at once."""
        if isinstance(self.judge, Metered) and not self.judge.has_room():
            is_seated = self.role in held_roles(self.client, self.schema, self.account)
            if is_seated and self.key.address == self.account:
                self.client.leave(self.key, self.schema, self.role)
                is_seated = False
            if not self._owes(status):  # an open round still counts the seat
                leave = f"priorchain schema leave {self.schema} --key KEY --as validator"
                fate = f"its owner must run `{leave}`" if is_seated else "it has left its seat"
                raise BudgetSpent(f"the validator's privacy budget is spent, so {fate}")
        return super().step(status)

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
