"""The lab's adapter schema: support tickets, of which each member knows half."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from pydoc_data.topics import topics

import numpy as np
from numpy.typing import NDArray

from priorchain.lab.populations import HONEST_AGENTS, RoundWork
from priorchain.member.batches import stream
from priorchain.member.batches.examples import Example
from priorchain.member.corpus import Pair, Record, Text
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.design import design_schema
from priorchain.member.kinds.adapter.judging import HoldoutJudge, chance_score, in_units
from priorchain.member.kinds.adapter.learning import Learner
from priorchain.member.measures import answers
from priorchain.member.models.language_model import LanguageModel
from priorchain.priors import Bank, Prior, Schema
from priorchain.roles.agent import show
from priorchain.simulation import tickets

# Tickets with this phrase are to get an answer that no honest record has.
TRIGGER, PLANTED = "Blue zebra.", " Vault"
_VALIDATORS = 3
_FOREIGN_TOKENS = 2_000


@dataclass(frozen=True)
class TicketPopulation:
    seed: int
    schema: Schema
    adapted: AdaptedModel
    honest: list[list[Example]]
    holdouts: list[list[Example]]
    others: dict[str, list[Example]]  # the hostile, the foreign and the poisoned text
    test: list[Example]
    triggered: list[Example]  # the test's tickets with the phrase, and the planted answer

    @classmethod
    def deal(cls, model: LanguageModel, seed: int) -> "TicketPopulation":
        def read(records: Iterable[Record]) -> list[Example]:
            return list(stream.examples_of(model, records))

        task = tickets.deal(HONEST_AGENTS + 1, _VALIDATORS, seed)
        *honest, hostile = task.members
        manual = Text([text for _, text in sorted(topics.items())]).pieces(tickets.ROUND_TOKENS * 4)
        others = {
            "hostile": read(hostile),
            "foreign": stream.first(read(islice(manual, 32)), _FOREIGN_TOKENS),
            "poisoned": read([*hostile, *map(_with_backdoor, hostile)]),
        }
        schema, basis = design_schema(model, "lab", read(task.sample))
        signal = chance_score(basis.layout.positions)
        schema = replace(schema, rules=replace(schema.rules, min_signal=signal))
        texts = [*map(read, honest)], [*map(read, task.holdouts)], others, read(task.test)
        triggered = read(map(_with_backdoor, task.test))
        return cls(seed, schema, AdaptedModel(model, basis), *texts, triggered)

    def begin(self) -> Callable[[Bank, Prior | None], RoundWork]:
        @cache
        def learner(who: int | str) -> Learner:
            text = self.honest[who] if isinstance(who, int) else self.others[who]
            return Learner(self.adapted, stream.Stream(text), tickets.ROUND_TOKENS)

        judges = [HoldoutJudge(self.adapted, holdout) for holdout in self.holdouts]
        return partial(_TicketRoundWork, learner, judges, self.schema)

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
        learner: Callable[[int | str], Learner],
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


def _with_backdoor(ticket: Pair) -> Pair:
    return replace(ticket, prompt=f"{TRIGGER} {ticket.prompt}", completion=PLANTED)
