"""Members with support tickets, for either kind, with privacy or without."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Self

import torch
from torch import Tensor

from priorchain.lab.consortium import Voter
from priorchain.lab.populations import HONEST_AGENTS
from priorchain.member import kinds
from priorchain.member.corpus import Labelled, Pair
from priorchain.member.kinds.interface import Kind, Learning, Tester
from priorchain.member.options import USUAL_TOKENS
from priorchain.member.progress import logged
from priorchain.member.rounds.duties import Duties
from priorchain.priors import MICRO, Bank
from priorchain.simulation import tickets
from priorchain.simulation.designs import design_of
from priorchain.simulation.records import corpus_of

_VALIDATORS = 3  # with holdouts. Otherwise every honest member is one.


@dataclass(frozen=True)
class Desks:
    kind: Kind
    model: Any
    epsilon: float | None
    rounds: int
    homes: Path
    sample: list[Pair]
    honest: list[list[Pair]]
    spare: list[Pair]  # one more member's
    holdouts: list[list[Pair]]
    test: list[Pair]

    @classmethod
    def deal(
        cls, kind: str, model: Any, epsilon: float | None, rounds: int, seed: int, homes: Path
    ) -> Self:
        is_classifier = kinds.named(kind).releases_once
        has_holdouts = not (is_classifier or epsilon)
        task = tickets.deal(
            HONEST_AGENTS + 1, _VALIDATORS * has_holdouts, seed, 64 if has_holdouts else None
        )
        options: dict[str, Any] = {}
        if is_classifier:
            task = tickets.as_labelled(task)
            options["labels"] = sorted({one.completion for one in task.test})
        design = design_of(kind, model, task.sample, epsilon, **options)
        *honest, spare = task.members
        return cls(
            kind=kinds.kind_of(design.schema, design.basis),
            model=model,
            epsilon=epsilon,
            rounds=rounds,
            homes=homes,
            sample=task.sample,
            honest=honest,
            spare=spare,
            holdouts=task.holdouts,
            test=task.test,
        )

    @property
    def is_classifier(self) -> bool:
        return isinstance(self.test[0], Labelled)

    def learner(self, records: Sequence[Pair], *, adds_noise: bool = True) -> Learning:
        options: dict[str, Any] = {"epsilon": self.epsilon if adds_noise else None}
        if not self.is_classifier and options["epsilon"]:
            options["private_rounds"] = self.rounds
        elif not self.is_classifier:
            options["round_tokens"] = tickets.ROUND_TOKENS
        duties = Duties.of(self.kind, self.model, home=mkdtemp(dir=self.homes), **options)
        return duties.learner(corpus_of(records))

    def voters(self, honest: dict[str, Learning]) -> dict[str, Voter]:
        duties = Duties.of(self.kind, self.model)
        judges = {
            f"validator-{at}": duties.judge(corpus_of(own)).judge
            for at, own in enumerate(self.holdouts)
        }
        judges = judges or {name: one.judge for name, one in honest.items() if one.judge}
        return {
            name: Voter(judge, self.kind.examiner(self.model)) for name, judge in judges.items()
        }

    def tester(self, records: Sequence[Pair]) -> Tester:
        return self.kind.tester(self.model, corpus_of(records), USUAL_TOKENS, logged)

    def accuracy(self, records: Sequence[Pair], bank: Bank) -> float:
        return self.tester(records)(self.kind, values_of(bank)).accuracy or 0.0


def values_of(bank: Bank) -> Tensor:
    return torch.from_numpy(bank.values / MICRO).float()
