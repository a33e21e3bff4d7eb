"""Adapter schemas behind the interface of a kind."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from priorchain.member.batches import stream
from priorchain.member.corpus import Chat, Corpus
from priorchain.member.kinds.adapter import (
    AdapterDesign,
    AdapterLearning,
    exports,
    general,
    own_fitting,
)
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.basis import Basis
from priorchain.member.kinds.adapter.design import SKETCHED_CHATS, design_schema
from priorchain.member.kinds.adapter.estimate import estimate
from priorchain.member.kinds.adapter.examining import AdapterExaminer, PublicSample
from priorchain.member.kinds.adapter.free_judging import FreeJudge
from priorchain.member.kinds.adapter.hooks import LoraHooks
from priorchain.member.kinds.adapter.judging import HoldoutJudge, chance_score
from priorchain.member.kinds.adapter.layers import modules_of
from priorchain.member.kinds.adapter.learning import Learner
from priorchain.member.kinds.adapter.private_judging import PrivateJudge
from priorchain.member.kinds.adapter.private_learning import PrivateLearner
from priorchain.member.kinds.exports import Export, Exported
from priorchain.member.kinds.interface import Judging, LanguageKind, Learning, Probe
from priorchain.member.measures import answers
from priorchain.member.measures.measurement import Measurement, Trial
from priorchain.member.models.hooks import BankHooks
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.privacy.budgets import Budget
from priorchain.member.privacy.curator import Curator
from priorchain.member.privacy.units import Units, sampler_of
from priorchain.member.progress import Progress
from priorchain.priors import Schema
from priorchain.priors.stated_privacy import StatedPrivacy
from priorchain.roles.validator import Examiner
from priorchain_ledger import Reason, Rejected

_QUESTIONS = 1_000  # of the sample, which show how the task's messages begin and end


class AdapterKind(LanguageKind):
    def __init__(self, schema: Schema, basis_data: bytes) -> None:
        super().__init__(schema, basis_data)
        self.basis: Basis = Basis.decode(schema, basis_data)
        # Each puts hooks on its model, and a member learns and judges again as its text changes.
        self.on = cache(lambda model: AdaptedModel(model, self.basis))
        self._sample_on = cache(lambda model: PublicSample(self.on(model)))

    @classmethod
    def design(
        cls,
        model: LanguageModel,
        name: str,
        sample: Corpus,
        options: AdapterDesign,
        progress: Progress,
        *,
        is_private: bool = False,
    ) -> Self:
        can_chat = bool(model.tokenizer.chat_template)
        questions = [*islice(_questions(sample), _QUESTIONS)] if can_chat else []
        if options.protect_general and not questions:
            cause = "an adapter protects ordinary chats, which takes a chat model and a sample"
            raise Rejected(Reason.BAD_ARGUMENT, f"cannot --protect-general: {cause} of chats")
        examples = [*chain(*stream.scan(model, sample, options.max_tokens, progress))]
        chats = []
        if questions and options.protect_general is not False:
            with progress("Writing ordinary chats to protect", general.TOKENS) as advance:
                chats = general.write(model, questions, advance)
        tokens = stream.size([*examples, *chats[:SKETCHED_CHATS]])
        with progress("Designing the schema", tokens) as advance:
            schema, basis = design_schema(
                model,
                name,
                examples,
                rank=options.rank,
                general=chats,
                for_noise=is_private,
                on_tokens=advance,
            )
        return cls(schema, basis.encode())

    @property
    def min_signal(self) -> int:
        return chance_score(self.basis.layout.positions)

    def learn(
        self,
        model: LanguageModel,
        text: Corpus,
        options: AdapterLearning,
        state_file: Path | None,
        progress: Progress,
    ) -> Learning:
        with progress("Reading the text", text.size) as advance:
            examples = stream.examples_of(model, text.records(advance), text.tally)
            own = stream.Stream(examples, options.max_tokens)
        if not own.tokens:
            raise text.nothing_found("text to learn")
        learner = Learner(self.on(model), own, options.round_tokens, state_file)
        return Learning(learner, own.id, own.tokens, learner.is_exhausted)

    def judge(
        self, model: LanguageModel, holdout: Corpus, max_tokens: int, progress: Progress
    ) -> Judging:
        examples = [*chain(*stream.scan(model, holdout, max_tokens, progress))]
        return Judging(HoldoutJudge(self.on(model), examples), stream.size(examples))

    def learn_privately(
        self, model: LanguageModel, text: Corpus, budget: Budget, progress: Progress
    ) -> Learning:
        curator, tokens, read_again = _curated(model, text, budget, progress)
        learner = PrivateLearner(self.on(model), curator)
        return Learning(
            behaviour=learner,
            # Not the text's hash: an agent that woke when its text changed would show that it had.
            text_id=f"{budget.plan.name} at {budget.plan.epsilon}",
            tokens=tokens,
            is_exhausted=learner.is_exhausted,
            read_again=read_again,
            forget=learner.forget,
            judge=FreeJudge(learner, self.schema.rules.min_gain),
        )

    def judge_privately(
        self, model: LanguageModel, holdout: Corpus, budget: Budget, progress: Progress
    ) -> Judging:
        curator, tokens, read_again = _curated(model, holdout, budget, progress)
        return Judging(PrivateJudge(self.on(model), curator), tokens, read_again)

    @property
    def can_examine(self) -> bool:
        return bool(self.basis.sample)

    def examiner(self, model: LanguageModel) -> Examiner:
        if not self.can_examine:
            return super().examiner(model)
        stated = StatedPrivacy.read(self.basis_data)
        return AdapterExaminer(
            self._sample_on(model), expects_noise=bool(stated and stated.epsilon)
        )

    def fitted_to(
        self, model: LanguageModel, values: Tensor, own: Corpus, progress: Progress
    ) -> tuple[Self, Tensor]:
        examples = [*chain(*stream.scan(model, own, own_fitting.MOST_TOKENS, progress))]
        with AdaptedModel(model, self.basis) as adapted:
            return self, own_fitting.fit(adapted, values, examples, progress)

    def measure(
        self, model: LanguageModel, values: Tensor, strength: float, probe: Probe
    ) -> Measurement:
        documents = stream.scan(model, probe.text, probe.max_tokens, probe.progress)
        attach = partial(self.attach, model.network, will_change=False)
        trial = Trial(model, values, attach, documents, probe.progress)
        before, after = trial.at(0), trial.at(strength)
        return Measurement(
            tokens=len(before.losses),
            loss=answers.compare(documents, before, after),
            answers=trial.answers(strength, probe.examples),
            suggested_strength=trial.best_strength(),
        )

    @classmethod
    def estimate(cls, model: LanguageModel, probe: Probe) -> Measurement:
        return estimate(model, probe)

    def estimate_beyond(self, model: LanguageModel, values: Tensor, probe: Probe) -> Measurement:
        return estimate(model, probe, (self.basis, values))

    def check_fits(self, network: Any) -> None:
        modules_of(network, self.basis.layout)

    def attach(self, network: Any, values: Tensor, *, will_change: bool) -> BankHooks:
        return LoraHooks(network, self.basis, values, will_change=will_change)

    def export(self, export: Export) -> Exported:
        exports.WRITERS[export.format](self.basis, export)
        return Exported()

    def step_to(self, folder: Path, values: Tensor) -> Tensor:
        step = exports.values_in_peft(self.basis, folder) - values
        step.view(-1)[self.basis.layout.positions :] = 0  # an export leaves the padding out
        return step


def _curated(
    model: LanguageModel, text: Corpus, budget: Budget, progress: Progress
) -> tuple[Curator, int, Callable[[Corpus], int]]:
    """A curator of the text, its tokens, and a function that gives the curator another text."""
    units = Units.read(model, text, budget, progress, is_start=True)
    curator = Curator(units.sample, budget)

    def read_again(changed: Corpus) -> int:
        curator.use(sampler_of([]))  # an erasure holds, even if the reading fails
        units = Units.read(model, changed, budget, progress, is_start=False)
        curator.use(units.sample)
        return units.tokens

    return curator, units.tokens, read_again


def _questions(sample: Corpus) -> Iterator[str]:
    """What the user says first in each chat."""
    for record in sample.records():
        if isinstance(record, Chat):
            yield next((one["content"] for one in record.messages if one["role"] == "user"), "")
