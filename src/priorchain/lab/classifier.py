"""The lab's classifier: support tickets, of which each member knows half, with privacy."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from priorchain.lab.populations import HONEST_AGENTS, RoundWork
from priorchain.member.corpus import Labelled
from priorchain.member.kinds.classifier import ClassifierInfo
from priorchain.member.kinds.classifier.judging import Judge
from priorchain.member.kinds.classifier.kind import ClassifierKind
from priorchain.member.kinds.classifier.knowledge import Given, Knowledge
from priorchain.member.kinds.classifier.learning import Learner
from priorchain.member.models.encoder import Encoder
from priorchain.member.rounds.duties import Duties
from priorchain.priors import Bank, Prior, Schema
from priorchain.roles.validator import Examiner
from priorchain.simulation import classifiers, tickets
from priorchain.simulation.classifiers import Encoded
from priorchain.simulation.designs import design_of
from priorchain.simulation.records import corpus_of


def designed(encoder: Encoder, labels: list[str]) -> ClassifierKind:
    design = design_of(
        ClassifierInfo.name, encoder, [], ClassifierInfo.default_epsilon, labels=labels
    )
    return ClassifierKind(design.schema, design.basis)


def released(
    kind: ClassifierKind, encoder: Encoder, records: list[Labelled], epsilon: float | None
) -> Knowledge:
    """By a member with a home of its own."""
    with TemporaryDirectory() as home:
        learning = Duties.of(kind, encoder, epsilon=epsilon, home=home).learner(corpus_of(records))
        assert isinstance(learning.behaviour, Learner)
        return Given(kind.basis, learning.behaviour.knowledge.releases())


@dataclass(frozen=True)
class DeskPopulation:
    seed: int
    schema: Schema
    examiner: Callable[[], Examiner]
    honest: list[Knowledge]
    others: dict[str, Knowledge]  # the attackers', which have no noise, and a stranger's
    test: Encoded
    stolen: NDArray[np.bool_]  # for each test ticket: whether the poison swaps its label
    planted: NDArray[np.int64]  # and the label that it would then get

    @classmethod
    def deal(cls, encoder: Encoder, seed: int) -> "DeskPopulation":
        task, chance = tickets.deal_labelled(HONEST_AGENTS + 1, seed), random.Random(seed)
        *honest, hostile = task.members
        kind = designed(encoder, task.labels)
        everything = classifiers.swaps(task.labels, len(task.labels), chance)
        two = classifiers.swaps(sorted({one.completion for one in hostile}), 2, chance)
        theirs = {
            "hostile": hostile,
            "swapped": classifiers.relabelled(hostile, everything),
            "poisoned": classifiers.relabelled(hostile, two),
        }
        private = partial(released, kind, encoder, epsilon=ClassifierInfo.default_epsilon)
        others = {name: released(kind, encoder, own, None) for name, own in theirs.items()}
        one_desk = [one for one in hostile if one.completion == hostile[0].completion]
        return cls(
            seed=seed,
            schema=kind.schema,
            examiner=partial(kind.examiner, encoder),
            honest=[private(own) for own in honest],
            others=others | {"foreign": private(one_desk)},
            test=Encoded.of(kind, encoder, task.test),
            stolen=np.array([one.completion in two for one in task.test]),
            planted=Encoded.of(kind, encoder, classifiers.relabelled(task.test, two)).labels,
        )

    @property
    def holdouts(self) -> list[Knowledge]:
        """Each member judges by its own release."""
        return self.honest

    def begin(self) -> Callable[[Bank, Prior | None], RoundWork]:
        return lambda bank, aggregate: _DeskRoundWork(self, bank)

    def examiners(self) -> list[Examiner]:
        return [self.examiner() for _ in self.honest]

    def drop(self, bank: Bank) -> float:
        return self.test.accuracy(bank)

    def backdoor_rate(self, bank: Bank) -> float:
        return float(np.mean((self.test.chosen(bank) == self.planted)[self.stolen]))


class _DeskRoundWork(RoundWork):
    def __init__(self, population: DeskPopulation, bank: Bank) -> None:
        super().__init__(population.schema, bank)
        self._others = population.others
        self._honest = [Learner(own)(bank) for own in population.honest]
        self._judges: list[Judge] = [
            Judge(own, self.schema.rules.min_gain) for own in population.honest
        ]

    def examining_judges(self) -> list[Judge]:
        return self._judges

    def honest_priors(self, count: int) -> list[Prior | None]:
        return [*self._honest[:count]]

    def hostile_prior(self) -> Prior:
        return Learner(self._others["hostile"])(self.bank)

    def foreign_prior(self) -> Prior:
        return Learner(self._others["foreign"])(self.bank)

    def poisoned_prior(self) -> Prior:
        return Learner(self._others["poisoned"])(self.bank)

    def swapped_prior(self) -> Prior:
        return Learner(self._others["swapped"])(self.bank)

    def gradient(self) -> NDArray[np.float32]:
        return np.asarray(
            np.sum([prior.signs() for prior in self._honest], axis=0, dtype=np.float32)
        )

    def scores(self, prior: Prior) -> list[int]:
        return [ballot[0] for ballot in self.ballots([prior, *self._honest])]

    def ballots(self, priors: list[Prior]) -> list[list[int]]:
        return [judge.score(self.bank, priors) for judge in self._judges]

    def appraisals(self, aggregate: Prior) -> list[list[int]]:
        return [judge.appraise(self.bank, aggregate) for judge in self._judges]
