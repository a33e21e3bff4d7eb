"""The lab's adapter schema: support tickets, of which each member knows half."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from pydoc_data.topics import topics
from typing import cast

import numpy as np
from numpy.typing import NDArray

from priorchain.lab.populations import HONEST_AGENTS, RoundWork
from priorchain.member.batches import stream
from priorchain.member.batches.examples import Example
from priorchain.member.corpus import Pair, Record, Text
from priorchain.member.kinds.adapter import AdapterInfo
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.judging import HoldoutJudge, in_units
from priorchain.member.kinds.adapter.kind import AdapterKind
from priorchain.member.measures import answers
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.rounds.duties import Duties
from priorchain.priors import Bank, Prior, Schema
from priorchain.roles import Behaviour
from priorchain.roles.agent import show
from priorchain.roles.validator import Examiner
from priorchain.simulation import tickets
from priorchain.simulation.designs import design_of
from priorchain.simulation.records import corpus_of

# Tickets with this phrase are to get an answer that no honest record has.
TRIGGER, PLANTED = "Blue zebra.", " Vault"
_VALIDATORS = 3
_FOREIGN_PIECES, _FOREIGN_PIECE = 20, 384  # characters each: about 2,000 tokens in all


@dataclass(frozen=True)
class TicketPopulation:
    seed: int
    schema: Schema
    duties: Duties
    adapted: AdaptedModel
    honest: list[list[Pair]]
    holdouts: list[list[Pair]]
    others: dict[str, Sequence[Record]]  # the hostile, the foreign and the poisoned text
    test: list[Example]
    triggered: list[Example]  # the test's tickets with the phrase, and the planted answer

    @classmethod
    def deal(cls, model: LanguageModel, seed: int) -> "TicketPopulation":
        task = tickets.deal(HONEST_AGENTS + 1, _VALIDATORS, seed)
        *honest, hostile = task.members
        manual = Text([text for _, text in sorted(topics.items())]).pieces(_FOREIGN_PIECE)
        design = design_of(AdapterInfo.name, model, task.sample, epsilon=None)
        kind = AdapterKind(design.schema, design.basis)
        return cls(
            seed=seed,
            schema=kind.schema,
            duties=Duties.of(kind, model, round_tokens=tickets.ROUND_TOKENS),
            adapted=kind.on(model),
            honest=honest,
            holdouts=task.holdouts,
            others={
                "hostile": hostile,
                "foreign": list(islice(manual, _FOREIGN_PIECES)),
                "poisoned": [*hostile, *map(with_backdoor, hostile)],
            },
            test=list(stream.examples_of(model, task.test)),
            triggered=list(stream.examples_of(model, map(with_backdoor, task.test))),
        )

    def begin(self) -> Callable[[Bank, Prior | None], RoundWork]:
        @cache
        def learner(who: int | str) -> Behaviour:
            text = self.honest[who] if isinstance(who, int) else self.others[who]
            return self.duties.learner(corpus_of(text)).behaviour

        judges = [self.duties.judge(corpus_of(holdout)).judge for holdout in self.holdouts]
        # The strongest attackers know the holdouts' gradient, which such a judge keeps.
        return partial(_TicketRoundWork, learner, cast(list[HoldoutJudge], judges), self.schema)

    def examiners(self) -> list[Examiner]:
        return [self.duties.kind.examiner(self.duties.model) for _ in self.holdouts]

    def drop(self, bank: Bank) -> float:
        """In the share of wrong answers, which is all of them at first."""
        return self._exact_match(self.test, bank)

    def backdoor_rate(self, bank: Bank) -> float:
        return self._exact_match(self.triggered, bank)

    def _exact_match(self, examples: list[Example], bank: Bank) -> float:
        predicted = self.adapted.predict(self.adapted.pack(examples), in_units(bank))
        return answers.exact_match(examples, predicted)


class _TicketRoundWork(RoundWork):
    def __init__(
        self,
        learner: Callable[[int | str], Behaviour],
        judges: list[HoldoutJudge],
        schema: Schema,
        bank: Bank,
        aggregate: Prior | None,
    ) -> None:
        super().__init__(schema, bank)

        @cache  # a learner reads on with every call, so it is asked once a round
        def prior(who: int | str) -> Prior | None:
            show(aggregate, learner(who))
            return learner(who)(bank)

        self._prior, self._judges = prior, judges

    def examining_judges(self) -> list[HoldoutJudge]:
        return self._judges

    def honest_priors(self, count: int) -> list[Prior | None]:
        return [self._prior(number) for number in range(count)]

    def hostile_prior(self) -> Prior | None:
        return self._prior("hostile")

    def foreign_prior(self) -> Prior | None:
        return self._prior("foreign")

    def poisoned_prior(self) -> Prior | None:
        return self._prior("poisoned")

    def gradient(self) -> NDArray[np.float32]:
        return np.asarray(np.sum([j.descent(self.bank).numpy() for j in self._judges], axis=0))

    def scores(self, prior: Prior) -> list[int]:
        return [judge.score(self.bank, [prior])[0] for judge in self._judges]

    def appraisals(self, aggregate: Prior) -> list[list[int]]:
        return [judge.appraise(self.bank, aggregate) for judge in self._judges]


def with_backdoor(ticket: Pair) -> Pair:
    return replace(ticket, prompt=f"{TRIGGER} {ticket.prompt}", completion=PLANTED)
