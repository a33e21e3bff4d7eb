"""One account's roles in one thread. A round's phases follow each other, so no role holds up
another, and they can share a model."""

import logging
from collections.abc import Callable, Sequence
from typing import Protocol

from priorchain import v1 as pb
from priorchain.roles.agent import Agent, BondBurned
from priorchain.roles.gathering import Gathering
from priorchain.roles.loop import Loop, OnceLogger, current_round
from priorchain.roles.participant import Participant
from priorchain.roles.reporter import Reporter
from priorchain.roles.seats import held_roles
from priorchain.roles.validator import BudgetSpent
from priorchain_ledger import Reason, Rejected

log = logging.getLogger(__name__)

OnRound = Callable[[pb.Round], None]  # it gets the record of each round that closes


class Texts(Protocol):
    """What the roles learn from and judge on."""

    def take_up_changes(self) -> None: ...

    def start_afresh(self) -> None:
        """Forget the direction in which the bank was moving."""


class Roles(Loop):
    """It logs each round and takes up new text. It stops when any role does."""

    def __init__(
        self,
        participants: Sequence[Participant],
        texts: Texts,
        on_round: OnRound = lambda round: None,
    ) -> None:
        super().__init__(participants[0].client, participants[0].schema)
        self.account, self._participants, self._texts = participants[0].account, participants, texts
        self.reporter = Reporter(self.client, self.schema, self.account)
        self._on_round, self._was_rolled_back = on_round, False

    def step(self, status: pb.SchemaStatus) -> bool:
        if self._can_read(status):
            if self._was_rolled_back:
                self._texts.start_afresh()
            self._was_rolled_back = False
            self._texts.take_up_changes()
        if any(self._step(participant, status) for participant in self._participants):
            return True
        self.reporter.report_waiting(status)
        return False

    def stop(self) -> None:
        super().stop()
        for participant in self._participants:
            participant.stop()

    def _step(self, participant: Participant, status: pb.SchemaStatus) -> bool:
        try:
            return participant.step(status)
        except BudgetSpent as spent:
            log.warning("warning: %s", spent)
            self._participants = [one for one in self._participants if one is not participant]
            if not self._participants:
                self.stop()
            return False

    def _observe(self, status: pb.SchemaStatus) -> None:
        closed = self.reporter.report_closed(status)
        self._was_rolled_back |= any(round.outcome == pb.OUTCOME_ROLLED_BACK for round in closed)
        # Before the next step, so the account has sealed nothing that this could hold up.
        for round in closed:
            self._on_round(round)
        if status.is_closed:
            log.info("the admins have closed %s, so there are no more rounds", self.schema)
            self.stop()

    def _can_read(self, status: pb.SchemaStatus) -> bool:
        """Reading may be slow. Before the account has sealed, missing a window costs no bond."""
        if not status.open_round:
            return True
        round = current_round(self.client, self.schema, status.open_round)
        return round.phase == pb.PHASE_SUBMIT and not any(
            turn.address == self.account and turn.act == pb.ACT_SEALED for turn in round.submissions
        )


class MemberLoop(Roles):
    """It goes on while it has a seat, since the others need its ballots for their quorum."""

    def __init__(
        self,
        participants: Sequence[Participant],
        texts: Texts,
        gathering: Gathering,
        on_round: OnRound = lambda round: None,
    ) -> None:
        super().__init__(participants, texts, on_round)
        self._gathering, self._was_burned = gathering, False
        self._voices = {participant.role: OnceLogger() for participant in participants}

    def _step(self, participant: Participant, status: pb.SchemaStatus) -> bool:
        try:
            if isinstance(participant, Agent):
                return self._step_agent(participant, status)
            return super()._step(participant, status)
        except Rejected as refusal:
            if refusal.reason != Reason.NOT_SEATED or not self._has_a_seat():
                raise
            self._voices[participant.role](str(refusal))
            return False

    def _step_agent(self, agent: Agent, status: pb.SchemaStatus) -> bool:
        say = self._voices[agent.role]
        if obstacle := self._gathering.obstacle(status):
            say(f"before the first round: {obstacle}")
            return False
        try:
            return agent.sit_out(status) if self._was_burned else agent.step(status)
        except BondBurned as burn:
            log.warning("warning: %s. Until then, this member passes, and goes on voting", burn)
            self._was_burned = True
            return False
        except Rejected as refusal:
            if refusal.reason != Reason.BALANCE_TOO_LOW:
                raise
            say(f"{refusal}; passing until the balance is enough")
            return agent.sit_out(status)

    def _has_a_seat(self) -> bool:
        held = held_roles(self.client, self.schema, self.account)
        return any(participant.role in held for participant in self._participants)
