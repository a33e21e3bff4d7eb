"""A member's participants, kept in step with records that may change."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from priorchain import v1 as pb
from priorchain.member import kinds
from priorchain.member.corpus import Corpus, Tally
from priorchain.member.corpus.holdout import (
    LEAST_ITEMS,
    GivenHoldout,
    HashedHoldout,
    Holdout,
    PinnedHoldout,
)
from priorchain.member.corpus.sources import Records, sources_of
from priorchain.member.corpus.watch import Watch
from priorchain.member.progress import Progress
from priorchain.member.rounds.duties import Duties, learning_options_for
from priorchain.member.rounds.options import MemberOptions
from priorchain.member.rounds.seating import Seating
from priorchain.roles import Agent, Validator
from priorchain.roles.participant import Participant
from priorchain_ledger import Reason, Rejected

if TYPE_CHECKING:
    from priorchain.member.kinds.interface import Judging, Learning

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reading:
    """What the latest reading of the records found."""

    tally: Tally
    tokens: int  # to learn from; or to judge on, for a validator alone
    holdout_tokens: int | None  # for a member in both roles


class Work:
    """One copy of the model, and a participant for each of the seating's roles."""

    def __init__(
        self,
        seating: Seating,
        records: Records,
        options: MemberOptions,
        kind_options: dict[str, Any],
        progress: Progress,
    ) -> None:
        """A validator with no holdout in its `options` sets part of the `records` aside."""
        self._seating, self._options = seating, options
        self._text, self._holdout = sources_of(records), sources_of(options.holdout)
        schema = seating.client.schema(seating.schema)
        learning_options = learning_options_for(schema, options, kind_options)
        options.warn_if_off(seating.home, validates=pb.ROLE_VALIDATOR in seating.roles)
        self._watch = Watch([*self._text, *self._holdout])
        if len(seating.roles) > 1 and not self._watch.can_read_again:
            cause = "a member reads its text more than once, which a pipe does not allow"
            raise Rejected(Reason.BAD_FILE, f"{cause}: save it to a file")
        corpora = self._find()  # before the model, which is slow to load

        kind = kinds.kind_of(schema, seating.client.basis(schema))
        model = options.load_for(schema, kind.basis_data, strict=True)
        self._duties = Duties(kind, model, options, learning_options, progress)
        learning, judging = self._read(*corpora)
        self.agent: Agent | None = None
        self.validator: Validator | None = None
        if learning:
            self.agent = Agent(
                *seating.place(pb.ROLE_AGENT),
                learning.behaviour,
                text_id=learning.text_id,
                account=seating.account,
                is_exhausted=learning.is_exhausted,
            )
        if judging:
            place = seating.place(pb.ROLE_VALIDATOR)
            self.validator = Validator(*place, judging.judge, account=seating.account)

    @property
    def participants(self) -> list[Participant]:
        return [one for one in (self.agent, self.validator) if one]

    def take_up_changes(self) -> None:
        self._watch.poll(lambda: self._read_again("the text has changed"))

    def start_afresh(self) -> None:
        if self.agent and self._watch.can_read_again:
            self._read_again("the bank was rolled back")

    def _read_again(self, cause: str) -> None:
        log.info("%s: reading the text again", cause)
        try:
            learning, judging = self._read(*self._find())
        except (Rejected, OSError) as error:
            log.warning("warning: %s; going on with the text as it was", error)
            return
        if self.agent and learning:
            self.agent.use(
                learning.behaviour, text_id=learning.text_id, is_exhausted=learning.is_exhausted
            )
        if self.validator and judging:
            self.validator.judge = judging.judge

    def _find(self) -> tuple[Corpus, Corpus, Holdout | None]:
        """What to learn from, and what to judge on. The first never overlaps the second."""
        options, is_private = self._options, self._options.epsilon is not None
        text = options.find(self._text, options.privacy_unit)
        apart = options.find(self._holdout, options.privacy_unit)
        # With privacy, the validator's budget claims its records, and so keeps them from the agent.
        if self._holdout and (is_private or not self._text):
            return text, apart, None
        holdout: Holdout
        if self._holdout:
            holdout = GivenHoldout(apart)
        elif pb.ROLE_VALIDATOR in self._seating.roles:
            file = self._holdout_file
            holdout = HashedHoldout() if is_private else PinnedHoldout.kept_in(file, text)
            apart = holdout.inside(text)
        else:
            return text, apart, None
        return holdout.outside(text), apart, holdout

    def _read(
        self, text: Corpus, apart: Corpus, holdout: Holdout | None
    ) -> "tuple[Learning | None, Judging | None]":
        learning = judging = None
        if pb.ROLE_VALIDATOR in self._seating.roles:
            judging = self._judge(apart, holdout)
            self.reading = Reading(apart.tally, judging.tokens, holdout_tokens=None)
        if pb.ROLE_AGENT in self._seating.roles:
            learning = self._duties.learner(text, self._seating.journal(pb.ROLE_AGENT).learner_file)
            # A holdout that was set aside is in the text's own files.
            tally = text.tally + apart.tally if self._holdout else text.tally
            self.reading = Reading(tally, learning.tokens, judging.tokens if judging else None)
        if learning and judging:
            sizes = learning.tokens, judging.tokens
            log.info("Learning from %d tokens, and judging on %d others", *sizes)
        self.reading.tally.warn()
        return learning, judging

    def _judge(self, apart: Corpus, holdout: Holdout | None) -> "Judging":
        try:
            return self._duties.judge(apart)
        finally:
            if isinstance(holdout, PinnedHoldout):
                self._warn_if_small(holdout)

    def _warn_if_small(self, holdout: PinnedHoldout) -> None:
        left = len(holdout) - holdout.missing
        if left < max(LEAST_ITEMS, len(holdout) / 2):
            log.warning(
                "warning: the text has only %d records or passages of the holdout, so ballots "
                "will be noisy: use --holdout, or delete %s to set another part aside",
                left,
                self._holdout_file,
            )

    @property
    def _holdout_file(self) -> Path:
        return self._seating.journal(pb.ROLE_VALIDATOR).holdout_file
