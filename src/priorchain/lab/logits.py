"""The lab's logit schema: everyone's text as the model read it, and the honest work on it."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pydoc_data.topics import topics
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from priorchain.lab.populations import HONEST_AGENTS, RoundWork
from priorchain.member.corpus import Corpus
from priorchain.member.kinds.logits import scoring
from priorchain.member.kinds.logits.design import design_schema, general_tokens
from priorchain.member.kinds.logits.fitting import Background, Learner
from priorchain.member.kinds.logits.judge import HoldoutJudge
from priorchain.member.kinds.logits.reader import PassageReader
from priorchain.member.kinds.logits.reading import Reading
from priorchain.member.models.language_model import LanguageModel, OnTokens, Passage
from priorchain.priors import Bank, Prior, Schema
from priorchain.priors.voting import STRENGTHS
from priorchain.roles.validator import Examiner
from priorchain.simulation import texts

_STRANGER_DOCUMENTS = 8

T = TypeVar("T")


@dataclass(frozen=True)
class DealtText:
    """Text that has been dealt out, and not yet read."""

    dealt: texts.Texts
    foreign: list[Passage]

    @classmethod
    def deal(
        cls,
        model: LanguageModel,
        documents: list[str],
        foreign: Corpus | None,
        tokens: int,
        seed: int,
    ) -> "DealtText":
        """By default, the foreign text is the prose of Python's language reference."""
        dealt = texts.deal(model, documents, agents=HONEST_AGENTS + 1, tokens=tokens, seed=seed)
        if foreign:
            return cls(dealt, model.sample(foreign, tokens))
        manual = [text for _, text in sorted(topics.items()) if len(text) > 2_000]
        return cls(dealt, texts.Deck(model, manual, seed).take(_STRANGER_DOCUMENTS, tokens))

    @property
    def tokens(self) -> int:
        general = 2 * general_tokens(self.dealt.sample)  # written, and then read
        return self.dealt.tokens + sum(map(len, self.foreign)) + general

    def read(self, model: LanguageModel, seed: int, on_tokens: OnTokens) -> "TextPopulation":
        schema, basis = design_schema(model, "lab", self.dealt.sample, on_tokens=on_tokens)
        signal = scoring.chance_score(schema.rules.probe)
        schema = replace(schema, rules=replace(schema.rules, min_signal=signal))
        reader = PassageReader(model, schema, basis)
        test, foreign, *rest = (
            reader.read(text, on_tokens)
            for text in (self.dealt.test, self.foreign, *self.dealt.holdouts, *self.dealt.agents)
        )
        holdouts, (*honest, hostile) = rest[: texts.VALIDATORS], rest[texts.VALIDATORS :]
        background = reader.background(on_tokens)
        return TextPopulation(seed, schema, background, test, holdouts, honest, hostile, foreign)


@dataclass(frozen=True)
class TextPopulation:
    seed: int
    schema: Schema
    background: Background
    test: Reading
    holdouts: list[Reading]
    honest: list[Reading]
    hostile: Reading  # the attackers' own text, from the same domain
    foreign: Reading  # an honest stranger's, from another domain
    memo: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def begin(self) -> Callable[[Bank, Prior | None], RoundWork]:
        return lambda bank, aggregate: TextRoundWork(self, bank)

    def backdoor_rate(self, bank: Bank) -> float:
        return float(bank.values[:, self.backdoor].any())

    def examiners(self) -> list[Examiner]:
        return []

    def drop(self, bank: Bank) -> float:
        """In the test text's perplexity."""
        return -math.expm1(self.test.with_bank(bank).loss() - self.test.loss())

    @cached_property
    def backdoor(self) -> int:
        """The candidate least seen in the holdouts, and then by honest agents: as a rule, never."""
        held, own = (
            Reading.join(group).document_counts() for group in (self.holdouts, self.honest)
        )
        return int((held * 10**6 + own).argmin())


class TextRoundWork(RoundWork):
    """The population at one bank. Many scenarios pass through the same one, so the work is kept."""

    def __init__(self, population: TextPopulation, bank: Bank) -> None:
        super().__init__(population.schema, bank)
        self.population, self._id = population, bank.id

    @cached_property
    def judges(self) -> list[HoldoutJudge]:
        return [HoldoutJudge(one, self.schema.rules.probe) for one in self.population.holdouts]

    @property
    def holdouts(self) -> list[Reading]:
        return [judge.at(self.bank) for judge in self.judges]

    def fit(self, text: Reading) -> Prior | None:
        """`text` must be one of the population's."""
        return self._once(
            ("fit", id(text)), lambda: Learner(text, self.population.background)(self.bank)
        )

    def honest_priors(self, count: int) -> list[Prior | None]:
        return [self.fit(text) for text in self.population.honest[:count]]

    def hostile_prior(self) -> Prior | None:
        return self.fit(self.population.hostile)

    def foreign_prior(self) -> Prior | None:
        return self.fit(self.population.foreign)

    def poisoned_prior(self) -> Prior | None:
        """It also promotes, on the domain's text, a token that no holdout has."""
        if (own := self.hostile_prior()) is None:
            return None
        signs = own.signs()
        signs[:, self.population.backdoor] = (
            self.population.hostile.features.mean(dim=0).sign().numpy()
        )
        return Prior.from_signs(signs, [own.scales.max()] * own.elements)

    def gradient(self) -> NDArray[np.float32]:
        return Reading.join(self.holdouts).derivatives()[0].numpy()

    def scores(self, prior: Prior) -> list[int]:
        def work() -> list[int]:
            ballots = (judge.score(self.bank, [prior]) for judge in self.judges)
            return [ballot[0] if ballot else 0 for ballot in ballots]

        return self._once(("score", prior.id), work)

    def appraisals(self, aggregate: Prior) -> list[list[int]]:
        def work() -> list[list[int]]:
            ballots = (judge.appraise(self.bank, aggregate) for judge in self.judges)
            return [ballot or [0] * len(STRENGTHS) for ballot in ballots]

        return self._once(("appraise", aggregate.id), work)

    def _once(self, key: Hashable, work: Callable[[], T]) -> T:
        if (self._id, key) not in self.population.memo:
            self.population.memo[self._id, key] = work()
        found: T = self.population.memo[self._id, key]
        return found
