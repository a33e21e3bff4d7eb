"""A member's participants, kept in step with records that may change."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from priorchain import v1 as pb
from priorchain.member import kinds
from priorchain.member.corpus import Corpus, Tally
from priorchain.member.corpus.holdout import LEAST_ITEMS, GivenHoldout, Holdout, PinnedHoldout
from priorchain.member.corpus.sources import Records, Source, sources_of
from priorchain.member.corpus.watch import Watch
from priorchain.member.measures.marks import Marks
from priorchain.member.privacy import choice, publications
from priorchain.member.progress import Progress
from priorchain.member.rounds.duties import Duties, learning_options_for
from priorchain.member.rounds.options import MemberOptions
from priorchain.member.rounds.seating import Seating
from priorchain.priors import Bank, Prior, Schema
from priorchain.roles import Agent, Validator
from priorchain.roles.participant import Participant
from priorchain_ledger import Reason, Rejected

if TYPE_CHECKING:
    from priorchain.member.kinds.interface import Judging, Learning, Tester

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True)
class Reading:
    """What the latest reading of the records found."""

    tally: Tally
    tokens: int  # to learn from; or to judge on, for a validator alone
    holdout_tokens: int | None  # for a member in both roles
    counted_in: str = "tokens"  # or records, for a classifier


@dataclass(frozen=True)
class _Texts:
    """What to learn from, and what to judge on. The first never overlaps the second."""

    text: Corpus
    apart: Corpus
    holdout: Holdout | None = None


class Work:
    """One copy of the model, and a participant for each of the seating's roles."""

    def __init__(
        self,
        seating: Seating,
        schema: Schema,
        records: Records,
        options: MemberOptions,
        kind_options: dict[str, Any],
        progress: Progress,
    ) -> None:
        """The `options` have their privacy settled."""
        self._seating, self._options = seating, options
        self._text, self._holdout = sources_of(records), sources_of(options.holdout)
        self._is_private, self._info = options.epsilon is not None, kinds.info_of(schema)
        if self._info.releases_once and self._holdout and pb.ROLE_AGENT in seating.roles:
            cause = (
                f"a member of a {self._info.name} judges by its own records, and sets none aside"
            )
            raise Rejected(Reason.BAD_ARGUMENT, f"{cause}: leave out --holdout")
        learning_options = learning_options_for(schema, options, kind_options)
        self._watch = Watch([*self._text, *self._holdout])
        if len(seating.roles) > 1 and not self._watch.can_read_again:
            cause = "a member reads its text more than once, which a pipe does not allow"
            raise Rejected(Reason.BAD_FILE, f"{cause}: save it to a file")
        texts = self._find(is_again=False)  # before the model, which is slow to load

        kind = kinds.kind_of(schema, seating.client.basis(schema))
        model = options.load_for(schema, kind.basis_data, as_a=self._info.model_class, strict=True)
        kind.check_model(model)
        owner = f"{seating.client.chain_id} {seating.account}"
        self._duties = Duties(kind, model, options, learning_options, progress, owner)
        # The holdout first: with privacy, its budget claims any record that is in both.
        self._judging = self._judge(texts) if self._reads_a_holdout else None
        self._learning = self._learn(texts) if pb.ROLE_AGENT in seating.roles else None
        self._report(texts, self._learning.tokens if self._learning else 0, self._judged_tokens)
        self.agent = self._agent(self._learning) if self._learning else None
        self.validator = self._validator() if pb.ROLE_VALIDATOR in seating.roles else None
        choice.keep(options, seating.privacy_file)

    @property
    def participants(self) -> list[Participant]:
        return [one for one in (self.agent, self.validator) if one]

    @property
    def rounds_in_budget(self) -> int | None:
        """If it has yet to spend any."""
        return None if self._info.releases_once else self._duties.rounds_in_a_new_budget()

    def marks_after(self, round: int) -> Marks | None:
        """On a few of its own records: those of the holdout, if it has one."""
        if self._tester is None:
            return None
        bank = self._seating.client.bank(self._seating.schema, round)
        return self._duties.marks(self._tester, bank)

    def take_up_changes(self) -> None:
        self._watch.poll(lambda: self._read_again("the text has changed"))

    def start_afresh(self) -> None:
        if self._learning and self._learning.forget:
            self._learning.forget()
        elif self.agent and self._watch.can_read_again:
            self._read_again("the bank was rolled back")

    @property
    def _reads_a_holdout(self) -> bool:
        """A private agent judges with what it has released, unless it is given a holdout."""
        roles, needs_none = self._seating.roles, self._is_private or self._info.releases_once
        judges_free = needs_none and pb.ROLE_AGENT in roles and not self._holdout
        return pb.ROLE_VALIDATOR in roles and not judges_free

    @property
    def _judged_tokens(self) -> int:
        return self._judging.tokens if self._judging else 0

    def _agent(self, learning: "Learning") -> Agent:
        agent = Agent(
            *self._seating.place(pb.ROLE_AGENT),
            learning.behaviour,
            text_id=learning.text_id,
            account=self._seating.account,
            is_exhausted=learning.is_exhausted,
            never_settles=self._options.rounds is not None,
        )
        agent.before_sealing = self._noting(is_validator=False)
        return agent

    def _validator(self) -> Validator:
        judge = self._judging.judge if self._judging else self._learning and self._learning.judge
        assert judge
        place = self._seating.place(pb.ROLE_VALIDATOR)
        validator = Validator(
            *place, judge, account=self._seating.account, examiner=self._duties.examiner()
        )
        validator.before_sealing = self._noting(is_validator=self._judging is not None)
        return validator

    def _noting(self, *, is_validator: bool) -> Callable[[pb.Open], None]:
        seating, plan = self._seating, self._duties.plan(is_validator=is_validator)
        cover = plan.name if plan else publications.NO_PRIVACY
        return partial(
            publications.note, seating.home, seating.client.chain_id, seating.account, cover
        )

    def _read_again(self, cause: str) -> None:
        """An erasure takes effect whatever else is wrong. What cannot be read is not used."""
        log.info("%s: reading the text again", cause)
        nothing = _Texts(Corpus.find(None), Corpus.find(None))
        texts = _or_else(lambda: self._find(is_again=True), nothing)
        judged = _or_else(lambda: self._judge_again(texts), 0)
        learned = _or_else(lambda: self._learn_again(texts), 0)
        self._report(texts, learned, judged)

    def _judge_again(self, texts: _Texts) -> int:
        if self._judging is None or self.validator is None:
            return 0
        if self._judging.read_again:
            return self._judging.read_again(texts.apart)
        self.validator.judge = _Abstaining()
        self._judging = self._judge(texts)
        self.validator.judge = self._judging.judge
        return self._judging.tokens

    def _learn_again(self, texts: _Texts) -> int:
        if self._learning is None or self.agent is None:
            return 0
        if self._learning.read_again:
            return self._learning.read_again(texts.text)
        self.agent.use(lambda bank: None)
        self._learning = new = self._learn(texts)
        self.agent.use(new.behaviour, text_id=new.text_id, is_exhausted=new.is_exhausted)
        return new.tokens

    def _find(self, *, is_again: bool) -> _Texts:
        def find(sources: tuple[Source, ...]) -> Corpus:
            unit, is_private = self._options.privacy_unit, self._is_private
            return self._options.find(
                sources, unit, purpose=self._info.purpose, is_private=is_private, is_again=is_again
            )

        text, apart = find(self._text), find(self._holdout)
        # The budgets' claims keep the two apart, if they need to be.
        if self._is_private or self._info.releases_once:
            return _Texts(text, apart if self._holdout else text)
        if self._holdout and self._text:
            given = GivenHoldout(apart)
            return _Texts(given.outside(text), apart, given)
        if self._holdout or pb.ROLE_VALIDATOR not in self._seating.roles:
            return _Texts(text, apart)
        pinned = PinnedHoldout.kept_in(self._holdout_file, text)
        return _Texts(pinned.outside(text), pinned.inside(text), pinned)

    def _learn(self, texts: _Texts) -> "Learning":
        return self._duties.learner(texts.text, self._seating.journal(pb.ROLE_AGENT).learner_file)

    def _judge(self, texts: _Texts) -> "Judging":
        try:
            return self._duties.judge(texts.apart)
        finally:
            if isinstance(texts.holdout, PinnedHoldout):
                self._warn_if_small(texts.holdout)

    def _report(self, texts: _Texts, learned: int, judged: int) -> None:
        self._tester: Tester | None = None
        if self._watch.can_read_again:
            with suppress(Rejected, OSError):  # the reading itself has said what is wrong
                self._tester = self._duties.tester(texts.apart if self._judging else texts.text)
        if pb.ROLE_AGENT not in self._seating.roles:
            self.reading = Reading(texts.apart.tally, judged, None, self._info.counted_in)
        else:
            # A holdout that was set aside is in the text's own files.
            tally = texts.text.tally + texts.apart.tally if self._holdout else texts.text.tally
            is_both = pb.ROLE_VALIDATOR in self._seating.roles and not self._info.releases_once
            self.reading = Reading(
                tally, learned, judged if is_both else None, self._info.counted_in
            )
            others = f", and judging on {judged} others" if self._judging else ""
            log.info("Learning from %d %s%s", learned, self._info.counted_in, others)
        self.reading.tally.warn()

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


class _Abstaining:
    def score(self, bank: Bank, priors: list[Prior]) -> None:
        return None

    def appraise(self, bank: Bank, aggregate: Prior) -> None:
        return None


def _or_else(read: Callable[[], T], nothing: T) -> T:
    try:
        return read()
    except (Rejected, OSError) as error:
        log.warning("warning: %s; going on without those records", error)
        return nothing
