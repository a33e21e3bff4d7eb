"""Adapter schemas behind the interface of a kind."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from priorchain.member.batches import stream
from priorchain.member.corpus import Chat, Corpus
from priorchain.member.kinds.adapter import general
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.basis import Basis
from priorchain.member.kinds.adapter.design import design_schema
from priorchain.member.kinds.adapter.hooks import LoraHooks
from priorchain.member.kinds.adapter.judging import HoldoutJudge, chance_score
from priorchain.member.kinds.adapter.layers import modules_of
from priorchain.member.kinds.adapter.learning import Learner
from priorchain.member.kinds.adapter.private_judging import PrivateJudge
from priorchain.member.kinds.adapter.private_learning import PrivateLearner
from priorchain.member.kinds.interface import (
    DesignOptions,
    Kind,
    Learning,
    LearningOptions,
    Lora,
    Progress,
    Scoring,
)
from priorchain.member.models.hooks import BankHooks
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.privacy.budgets import Budget
from priorchain.member.privacy.units import Units
from priorchain.priors import Schema
from priorchain.priors.layout import MAX_RANK
from priorchain_ledger import Reason, Rejected

_QUESTIONS = 1_000  # of the sample, which show how the task's messages begin and end


class AdapterKind(Kind):
    def __init__(self, schema: Schema, basis_data: bytes) -> None:
        super().__init__(schema, basis_data)
        self.basis: Basis = Basis.decode(schema, basis_data)
        # Each puts hooks on its model, and a member learns and judges again as its text changes.
        self._on = cache(lambda model: AdaptedModel(model, self.basis))

    @classmethod
    def design(
        cls,
        model: LanguageModel,
        name: str,
        sample: Corpus,
        options: DesignOptions,
        progress: Progress,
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
        with progress("Designing the schema", stream.size([*examples, *chats])) as advance:
            rank = options.rank or MAX_RANK
            schema, basis = design_schema(
                model, name, examples, rank=rank, general=chats, on_tokens=advance
            )
        return cls(schema, basis.encode())

    @property
    def min_signal(self) -> int:
        return chance_score(self.basis.layout.positions)

    def learn(
        self, model: LanguageModel, text: Corpus, options: LearningOptions, progress: Progress
    ) -> Learning:
        with progress("Reading the text", text.size) as advance:
            examples = stream.examples_of(model, text.records(advance), text.tally)
            own = stream.Stream(examples, options.max_tokens)
        if not own.tokens:
            raise text.nothing_found("text to learn")
        learner = Learner(self._on(model), own, options.round_tokens, options.state_file)
        return Learning(learner, own.id, own.tokens, learner.is_exhausted)

    def judge(
        self, model: LanguageModel, holdout: Corpus, max_tokens: int, progress: Progress
    ) -> tuple[Scoring, int]:
        examples = [*chain(*stream.scan(model, holdout, max_tokens, progress))]
        return HoldoutJudge(self._on(model), examples), stream.size(examples)

    def learn_privately(
        self, model: LanguageModel, text: Corpus, budget: Budget, state: Path, progress: Progress
    ) -> Learning:
        units = Units.read(model, text, budget, progress)
        learner = PrivateLearner(self._on(model), units.sample, budget.draw, state)
        # Not the text's hash: an agent that woke when its text changed would show that it had.
        text_id = f"{budget.plan.name} at {budget.plan.epsilon}"
        return Learning(learner, text_id, units.tokens, learner.is_exhausted)

    def judge_privately(
        self, model: LanguageModel, holdout: Corpus, budget: Budget, progress: Progress
    ) -> tuple[Scoring, int]:
        units = Units.read(model, holdout, budget, progress)
        return PrivateJudge(self._on(model), units.sample, budget.draw), units.tokens

    def check_fits(self, network: Any) -> None:
        modules_of(network, self.basis.layout)

    def attach(self, network: Any, values: Tensor, *, will_change: bool) -> BankHooks:
        return LoraHooks(network, self.basis, values, will_change=will_change)

    def export(self, values: Tensor, network: Callable[[], Any]) -> Lora:
        layout, weights = self.basis.layout, {}
        for name, up in self.basis.up(values).items():
            weights[f"{name}.lora_A.weight"] = self.basis.down[name].float()
            weights[f"{name}.lora_B.weight"] = up.T.contiguous()
        names = [layer.name for layer in layout.layers]
        config = {"target_modules": names, "r": layout.rank, "fan_in_fan_out": layout.is_conv1d}
        return Lora(config, weights)


def _questions(sample: Corpus) -> Iterator[str]:
    """What the user says first in each chat."""
    for record in sample.records():
        if isinstance(record, Chat):
            yield next((one["content"] for one in record.messages if one["role"] == "user"), "")
