"""The validator's loop: score each prior, and then appraise their aggregate."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.keys import Key
from priorchain.client import Client
from priorchain.priors import Bank, Prior
from priorchain.roles.journal import Journal
from priorchain.roles.participant import Metered, Participant
from priorchain.roles.seats import held_roles
from priorchain_ledger import PriorchainError, Rejected

_ROUNDS_RECALLED = 16  # by an examiner that has just started


class Judge(Protocol):
    """Gains over model + bank, in micro-nats per token. None abstains."""

    def score(self, bank: Bank, priors: list[Prior]) -> list[int] | None: ...

    def appraise(self, bank: Bank, aggregate: Prior) -> list[int] | None: ...


@dataclass(frozen=True)
class Findings:
    work: list[bool]  # for each prior
    checks: list[int]  # see `priors.pay`


class Examiner(Protocol):
    """For a schema that pays for work. Priors come by their authors' addresses."""

    def remember(self, priors: Mapping[str, Prior], aggregate: Prior | None) -> None:
        """It is shown each earlier round once, in order."""

    def examine(
        self, round: int, bank: Bank, priors: Mapping[str, Prior], judge: Judge
    ) -> Findings:
        """Once a round, after the judge has scored the same priors."""


def ballot(gains: Iterable[int], limit: int, findings: Findings | None = None) -> bytes:
    """Clipped, since one extreme prior must not make the whole ballot malformed."""
    clipped = [max(-limit, min(gain, limit)) for gain in gains]
    return wire.encode(pb.Ballot(gains=clipped, **vars(findings) if findings else {}))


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
        examiner: Examiner | None = None,
    ) -> None:
        """A schema that pays for work pays no validator that lacks an `examiner`."""
        super().__init__(client, key, schema, journal, account)
        self.judge, self._examiner = judge, examiner
        self._recalled = 0  # the last round that the examiner was shown
        self._found: tuple[int, Findings] | None = None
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
        bank, findings = self.client.bank(self.schema, round.number - 1), None
        if round.phase == pb.PHASE_APPRAISE:
            gains = self.judge.appraise(bank, self.client.prior(round.aggregate.id))
        else:
            priors = self._priors_of(round)
            gains = self.judge.score(bank, list(priors.values()))
            if gains is not None:
                findings = self._examine(round.number, bank, priors)
        if gains is None:
            self._abstained_in = round.number, round.phase
            self._say(
                f"round {round.number}: abstaining, for want of usable text or privacy budget"
            )
            return False
        self._seal(
            round.number, round.phase, ballot(gains, self.client.status().max_gain, findings)
        )
        return True

    def _examine(self, number: int, bank: Bank, priors: dict[str, Prior]) -> Findings | None:
        if self._examiner is None:
            return None
        for earlier in range(max(self._recalled + 1, number - _ROUNDS_RECALLED), number):
            record = self.client.round(self.schema, earlier)
            with suppress(Rejected):  # the node has pruned its priors
                merged = self.client.prior(record.aggregate.id) if record.aggregate.id else None
                self._examiner.remember(self._priors_of(record), merged)
            self._recalled = earlier
        if self._found is None or self._found[0] != number:  # a seal may be tried again
            self._found = number, self._examiner.examine(number, bank, priors, self.judge)
        return self._found[1]

    def _priors_of(self, round: pb.Round) -> dict[str, Prior]:
        opened = (turn for turn in round.submissions if turn.act == pb.ACT_OPENED)
        return {turn.address: self.client.prior(turn.prior_id) for turn in opened}
