"""The agent's loop. What it submits is decided by a function, so an attacker runs the same loop."""

import threading
from collections.abc import Callable
from typing import Protocol, runtime_checkable

from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.client import Client
from priorchain.priors import Bank, Prior
from priorchain.roles.journal import Journal
from priorchain.roles.loop import current_round
from priorchain.roles.participant import Metered, Participant
from priorchain_ledger import Amount, PriorchainError, Rejected

# Given the current bank: a prior to add on top of it, or None to pass.
Behaviour = Callable[[Bank], Prior | None]


@runtime_checkable
class Observer(Protocol):
    """A behaviour with this method is first shown the last round's aggregate, accepted or not."""

    def observe(self, aggregate: Prior) -> None: ...


@runtime_checkable
class Settling(Protocol):
    """A behaviour that has said all it knows after some rounds, whether or not they were accepted.

    It takes that many again after a change: to its knowledge or the seats, or a rollback.
    """

    rounds: int

    def knowledge_id(self) -> str: ...

    def begin(self) -> None:
        """Called before the first of them."""


def show(aggregate: Prior | None, behaviour: Behaviour) -> None:
    if aggregate and isinstance(behaviour, Observer):
        behaviour.observe(aggregate)


class BondBurned(PriorchainError):
    """Validators judged the agent's prior harmful. Each burn stops the loop once."""

    code = "BOND_BURNED"


class Agent(Participant):
    role = pb.ROLE_AGENT

    def __init__(
        self,
        client: Client,
        key: Key,
        schema: str,
        journal: Journal,
        behaviour: Behaviour,
        *,
        text_id: str = "",
        account: str | None = None,
        is_exhausted: Callable[[int], bool] | None = None,
        never_settles: bool = False,
    ) -> None:
        """`text_id` stands for what the behaviour knows. A new one wakes a resting agent.

        By default the behaviour is asked once for each bank, so one round that changes nothing
        would only be repeated. One that reads on through its text is asked every round, and rests
        once `is_exhausted` holds for the number of such rounds in a row. If it `never_settles`,
        it opens rounds even for a `Settling` behaviour that has said all it knows.
        """
        super().__init__(client, key, schema, journal, account)
        self._proposing, self._never_settles = threading.Lock(), never_settles
        self.use(behaviour, text_id=text_id, is_exhausted=is_exhausted)

    def use(
        self,
        behaviour: Behaviour,
        *,
        text_id: str = "",
        is_exhausted: Callable[[int], bool] | None = None,
    ) -> None:
        """Propose with another behaviour from now on."""
        with self._proposing:
            self._behaviour, self._text_id, self._is_exhausted = behaviour, text_id, is_exhausted
            self._proposal: tuple[bytes | int, Prior | None] | None = None

    def step(self, status: pb.SchemaStatus) -> bool:
        self._stop_after_burn(status)
        return super().step(status)

    def sit_out(self, status: pb.SchemaStatus) -> bool:
        """A step that risks no new bond: it opens no round, and passes in those of others."""
        return self._act(status, lambda status: False, lambda round: self._pass(round.number))

    def has_converged(self, status: pb.SchemaStatus) -> bool:
        """Whether the agent will open no round until its text, the bank or the seats change."""
        if status.open_round:
            return False
        if isinstance(self._behaviour, Settling):
            played = status.closed_rounds + 1 - self.journal.recall().since
            is_done = played >= self._behaviour.rounds and not self._never_settles
            return is_done and not self._has_news(self._behaviour, status.closed_rounds)
        if self._is_resting(status):
            return True
        if isinstance(self._behaviour, Metered):  # it is asked only for a prior that will be sealed
            return not (self._has_proposal_for(status) or self._behaviour.has_room())
        return self._propose(status.closed_rounds, status.bank_id) is None

    def _has_proposal_for(self, status: pb.SchemaStatus) -> bool:
        occasion = self._occasion(status.closed_rounds, status.bank_id)
        return bool(self._proposal and self._proposal[0] == occasion and self._proposal[1])

    def _occasion(self, closed_rounds: int, bank_id: bytes) -> bytes | int:
        is_asked_every_round = self._is_exhausted or isinstance(self._behaviour, Settling)
        return closed_rounds if is_asked_every_round else bank_id

    def _between_rounds(self, status: pb.SchemaStatus) -> bool:
        if self.has_converged(status):
            self._say("resting: nothing to add until the text, the bank or the seats change")
            return False
        if status.opens_in_ms:
            return False
        return self._submit(status.closed_rounds + 1, status.bank_id)

    def _take_turn(self, round: pb.Round) -> bool:
        return self._submit(round.number, round.bank_id)

    def _submit(self, round: int, bank_id: bytes) -> bool:
        self._require_funds()  # before a budget is spent on a prior that cannot be sent
        if isinstance(self._behaviour, Settling):
            self._text_id = self._behaviour.knowledge_id()
            if self._has_news(self._behaviour, round - 1):
                self._behaviour.begin()
                self._proposal = None
                self.journal.remember(since=round)
        prior = self._propose(round - 1, bank_id)
        self.journal.remember(text_id=self._text_id, at_risk=round)
        if prior is None:
            return self._pass(round)
        self._seal(round, pb.PHASE_SUBMIT, prior.data)
        return True

    def _pass(self, round: int) -> bool:
        self.client.pass_round(self.key, self.schema, round, account=self.account)
        self._say(f"round {round}: passed")
        return True

    def _propose(self, closed_rounds: int, bank_id: bytes) -> Prior | None:
        occasion = self._occasion(closed_rounds, bank_id)
        with self._proposing:  # another thread may be asking `has_converged`
            if self._proposal is None or self._proposal[0] != occasion:
                bank = self.client.bank(self.schema, closed_rounds)
                if closed_rounds and isinstance(self._behaviour, Observer):
                    show(self._aggregate_of(closed_rounds), self._behaviour)
                self._proposal = occasion, self._behaviour(bank)
            return self._proposal[1]

    def _aggregate_of(self, round: int) -> Prior | None:
        prior_id = self.client.round(self.schema, round).aggregate.id
        try:
            return self.client.prior(prior_id) if prior_id else None
        except Rejected:  # the node has pruned it, and an observer can do without
            return None

    def _is_resting(self, status: pb.SchemaStatus) -> bool:
        """The last round would only be repeated. The agent's own text cannot tell it that."""
        if not status.closed_rounds or self.journal.recall().text_id != self._text_id:
            return False
        fruitless = status.closed_rounds - status.last_accepted_round
        if self._is_exhausted and not self._is_exhausted(fruitless):
            return False
        last = self.client.round(self.schema, status.closed_rounds)
        changed_nothing = last.outcome in (pb.OUTCOME_REJECTED, pb.OUTCOME_EMPTY)
        return self._took_part_in(last) and changed_nothing and not self._seats_changed_since(last)

    def _has_news(self, behaviour: Settling, closed_rounds: int) -> bool:
        memory = self.journal.recall()
        # A prior for the next round may have been made, and never sent.
        if memory.text_id != behaviour.knowledge_id() or not 0 < memory.since <= closed_rounds:
            return True
        last = self.client.round(self.schema, closed_rounds)
        was_decided = last.outcome != pb.OUTCOME_VOID and self._took_part_in(last)
        return not was_decided or self._seats_changed_since(last)

    def _took_part_in(self, round: pb.Round) -> bool:
        return any(
            turn.address == self.account and turn.act in (pb.ACT_OPENED, pb.ACT_PASSED)
            for turn in round.submissions
        )

    def _seats_changed_since(self, round: pb.Round) -> bool:
        then = {(pb.ROLE_AGENT, turn.address, turn.stake) for turn in round.submissions}
        then |= {(pb.ROLE_VALIDATOR, turn.address, turn.stake) for turn in round.validations}
        return then != {(s.role, s.address, s.stake) for s in self.client.seats(schema=self.schema)}

    def _stop_after_burn(self, status: pb.SchemaStatus) -> None:
        """The same text would most likely lose the next bond too."""
        memory = self.journal.recall()
        if not 0 < memory.at_risk <= max(status.closed_rounds, status.open_round):
            return
        round = current_round(self.client, self.schema, memory.at_risk)
        for turn in round.submissions:
            if turn.address == self.account and turn.offence == pb.CAUSE_HARMFUL_PRIOR:
                self.journal.remember(at_risk=0)
                raise BondBurned(
                    f"a bond of {Amount(turn.burned)} was burned in round {round.number}: the "
                    "prior harmed the validators' text, which may be from another domain. Run "
                    "again to risk another bond, or free the seat with `priorchain schema leave`"
                )
