"""The one place where the loops get their learner and their judge, from text that may change."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from priorchain import v1 as pb
from priorchain.cli import texts
from priorchain.cli.command import Options
from priorchain.cli.kinds import KindName
from priorchain.cli.output import progress
from priorchain.cli.privacy import PrivacyOptions
from priorchain.member.corpus import Corpus
from priorchain.member.corpus.holdout import (
    LEAST_ITEMS,
    GivenHoldout,
    HashedHoldout,
    Holdout,
    PinnedHoldout,
)
from priorchain.member.corpus.watch import Watch
from priorchain.member.privacy.budgets import Budget
from priorchain.priors import Schema
from priorchain_ledger import Reason, Rejected

if TYPE_CHECKING:
    from priorchain.cli.seating import Seating
    from priorchain.member.kinds.interface import Learning
    from priorchain.roles import Judge
    from priorchain.roles.participant import Participant

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class LearnerOptions(Options):
    max_tokens: Annotated[
        int | None,
        typer.Option(min=2, help="How much text to use: by default all, or 10,000 for logits."),
    ] = None
    min_documents: Annotated[
        int | None,
        typer.Option(
            min=1, help="For logits: say nothing of a token in fewer, by default 2. 1 lifts it."
        ),
    ] = None
    round_tokens: Annotated[
        int | None, typer.Option(min=1, help="For adapters: tokens to train on in each round.")
    ] = None

    def check(self, schema: Schema) -> None:
        KindName.of(schema).refuse_unless(KindName.LOGITS, min_documents=self.min_documents)
        KindName.of(schema).refuse_unless(KindName.ADAPTER, round_tokens=self.round_tokens)


@dataclass(frozen=True, kw_only=True)
class Sources:
    """A validator with no `holdout` sets part of `text` aside."""

    options: texts.TextOptions
    text: Sequence[Path] = ()
    holdout: Sequence[Path] = ()
    learner: LearnerOptions = LearnerOptions()
    holdout_tokens: int = texts.DEFAULT_MAX_TOKENS
    privacy: PrivacyOptions

    def check(self, schema: Schema) -> None:
        self.learner.check(schema)
        limits = self.learner.max_tokens, self.learner.round_tokens
        is_limited = any(limits) or self.holdout_tokens != texts.DEFAULT_MAX_TOKENS
        self.privacy.check(is_adapter=schema.is_adapter, limits_tokens=is_limited)


class Work:
    """One copy of the model, and a participant for each of the seating's roles."""

    def __init__(
        self, seating: "Seating", sources: Sources, model_options: texts.ModelOptions
    ) -> None:
        self._seating, self._sources = seating, sources
        schema = seating.client.schema(seating.schema)
        sources.check(schema)
        sources.privacy.warn_if_off(seating.home, validates=pb.ROLE_VALIDATOR in seating.roles)
        self._watch = Watch([*sources.text, *sources.holdout])
        if len(seating.roles) > 1 and not self._watch.can_read_again:
            cause = "a member reads its text more than once, which a pipe does not allow"
            raise Rejected(Reason.BAD_FILE, f"{cause}: save it to a file")
        corpora = self._find()  # before the model, which is slow to load

        from priorchain.member.kinds import kind_of
        from priorchain.roles import Agent, Validator

        self._kind = kind_of(schema, seating.client.basis(schema))
        self._model = model_options.load_for(schema, self._kind.basis_data, strict=True)
        learning, judge = self._read(*corpora)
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
        if judge:
            place = seating.place(pb.ROLE_VALIDATOR)
            self.validator = Validator(*place, judge, account=seating.account)

    @property
    def participants(self) -> "list[Participant]":
        return [one for one in (self.agent, self.validator) if one]

    def take_up_changes(self) -> None:
        self._watch.poll(lambda: self._read_again("the text has changed"))

    def start_afresh(self) -> None:
        if self.agent and self._watch.can_read_again:
            self._read_again("the bank was rolled back")

    def _read_again(self, cause: str) -> None:
        log.info("%s: reading the text again", cause)
        try:
            learning, judge = self._read(*self._find())
        except (Rejected, OSError) as error:
            log.warning("warning: %s; going on with the text as it was", error)
            return
        if self.agent and learning:
            self.agent.use(
                learning.behaviour, text_id=learning.text_id, is_exhausted=learning.is_exhausted
            )
        if self.validator and judge:
            self.validator.judge = judge

    def _find(self) -> tuple[Corpus, Corpus, Holdout | None]:
        """What to learn from, and what to judge on. The first never overlaps the second."""
        sources = self._sources
        unit, is_private = sources.privacy.privacy_unit, sources.privacy.epsilon is not None
        text, apart = (sources.options.find(one, unit) for one in (sources.text, sources.holdout))
        # With privacy, the validator's budget claims its records, and so keeps them from the agent.
        if sources.holdout and (is_private or not sources.text):
            return text, apart, None
        holdout: Holdout
        if sources.holdout:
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
    ) -> "tuple[Learning | None, Judge | None]":
        roles = self._seating.roles
        judge, judged = self._judge(apart, holdout) if pb.ROLE_VALIDATOR in roles else (None, 0)
        learning = self._learn(text) if pb.ROLE_AGENT in roles else None
        tokens = {"tokens": learning.tokens if learning else judged}
        if learning and judge:
            log.info("Learning from %d tokens, and judging on %d others", learning.tokens, judged)
            tokens["holdout_tokens"] = judged
        # A holdout that was set aside is in the text's own files.
        corpora = [text] * bool(learning) + [apart] * bool(self._sources.holdout or not learning)
        self.report: dict[str, Any] = tokens | texts.report(*corpora)
        return learning, judge

    def _learn(self, text: Corpus) -> "Learning":
        from priorchain.member.kinds.interface import LearningOptions

        given, journal = self._sources.learner, self._seating.journal(pb.ROLE_AGENT)
        if budget := self._budget(pb.ROLE_AGENT):
            state = journal.learner_file
            return self._kind.learn_privately(self._model, text, budget, state, progress)
        options = LearningOptions(
            given.max_tokens, given.min_documents, given.round_tokens, journal.learner_file
        )
        return self._kind.learn(self._model, text, options, progress)

    def _judge(self, apart: Corpus, holdout: Holdout | None) -> "tuple[Judge, int]":
        if budget := self._budget(pb.ROLE_VALIDATOR):
            return self._kind.judge_privately(self._model, apart, budget, progress)
        try:
            return self._kind.judge(self._model, apart, self._sources.holdout_tokens, progress)
        finally:
            if isinstance(holdout, PinnedHoldout):
                self._warn_if_small(holdout)

    def _budget(self, role: pb.Role.ValueType) -> Budget | None:
        is_validator = role == pb.ROLE_VALIDATOR
        return self._sources.privacy.open(self._seating.home, is_validator=is_validator)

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
