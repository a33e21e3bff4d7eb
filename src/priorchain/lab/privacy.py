"""The lab's study of privacy, on the demo's tickets: the audit, and what leaks without it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np
import torch

from priorchain.lab import adapter_leakage as leaks
from priorchain.lab import canaries
from priorchain.lab.canaries import Audited
from priorchain.lab.leakage import auc
from priorchain.member.batches import stream
from priorchain.member.batches.examples import Example
from priorchain.member.corpus import Pair
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.design import design_schema
from priorchain.member.kinds.adapter.judging import HoldoutJudge
from priorchain.member.kinds.adapter.learning import Learner
from priorchain.member.kinds.adapter.private_judging import PrivateJudge
from priorchain.member.kinds.adapter.private_learning import PrivateLearner
from priorchain.member.kinds.interface import Progress
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.privacy.mechanism import calibrate
from priorchain.member.privacy.units import sampler_of
from priorchain.priors import Bank, Schema
from priorchain.roles import Behaviour, Judge, offchain
from priorchain.simulation import tickets

_MEMBERS, _ROUNDS, _SEATS = 3, 8, 8
_SAMPLING_RATE = 0.25


@dataclass(frozen=True)
class Leak:
    question: str
    plain: float  # an AUC without privacy
    private: float  # and with it


@dataclass(frozen=True)
class PrivacyFindings:
    epsilon: float
    delta: float
    canaries: int
    audit: list[Audited]
    leaks: list[Leak]


def investigate(
    model: LanguageModel, epsilon: float, count: int, seed: int, progress: Progress
) -> PrivacyFindings:
    task, chance = tickets.deal(_MEMBERS, _MEMBERS, seed), np.random.default_rng(seed)

    def read(records: Iterable[Pair]) -> list[Example]:
        return list(stream.examples_of(model, records))

    schema, basis = design_schema(model, "lab", read(task.sample))
    # Each ticket is in a member's text on the toss of a coin, if the member has its desk.
    desks = [{ticket.completion for ticket in member} for member in task.members]
    pool, names = [*dict.fromkeys(chain(*task.members))], sorted(set().union(*desks))
    labels = torch.tensor([names.index(ticket.completion) for ticket in pool])
    has_label = torch.tensor([[name in own for own in desks] for name in names])
    is_in = has_label[labels] & torch.from_numpy(chance.random((len(pool), _MEMBERS)) < 0.5)
    with AdaptedModel(model, basis) as adapted, progress("Attacking", 3) as advance:
        planted = canaries.plant(count, len(model.tokenizer), chance)
        audit = canaries.audit(adapted, read(task.members[0]), planted, epsilon, chance)
        advance(1)
        suspects = _Suspects(adapted, schema, read(pool), labels, has_label, is_in)
        judges = [HoldoutJudge(adapted, read(holdout)) for holdout in task.holdouts]
        plain = suspects.exposed(judges, None)
        advance(1)
        private = suspects.exposed(judges, epsilon)
        advance(1)
    found = [Leak(question, plain[question], private[question]) for question in plain]
    return PrivacyFindings(epsilon, canaries.DELTA, count, audit, found)


@dataclass(frozen=True)
class _Suspects:
    adapted: AdaptedModel
    schema: Schema
    records: list[Example]
    labels: torch.Tensor  # [records]
    has_label: torch.Tensor  # [labels, members]
    is_in: torch.Tensor  # [records, members]

    def exposed(self, judges: Sequence[Judge], epsilon: float | None) -> dict[str, float]:
        texts = [[*compress(self.records, own)] for own in self.is_in.T]
        agents, empty = [self._agent(t, epsilon) for t in texts], Bank.empty(*self.schema.shape)
        played = offchain.play(empty, agents, judges, self.schema.rules, _ROUNDS, patience=_ROUNDS)
        rounds = list(played)
        agreement, own = leaks.agreements(self.adapted, rounds, self.records)
        is_unused = ~self.is_in.any(dim=1)
        return {
            "Does an agent have this label?": leaks.label_auc(
                agreement[is_unused], self.labels[is_unused], self.has_label
            ),
            "Does an agent have this record?": leaks.membership_auc(
                own, self.labels, self.has_label, self.is_in
            ),
            "Is this record in a holdout?": self._holdout_auc(texts[0], empty, epsilon),
        }

    def _agent(self, text: list[Example], epsilon: float | None) -> Behaviour:
        if epsilon is None:
            return Learner(self.adapted, stream.Stream(text), tickets.ROUND_TOKENS)
        mechanism = calibrate(epsilon, canaries.DELTA, _ROUNDS, _SAMPLING_RATE)
        return PrivateLearner(self.adapted, sampler_of([[one] for one in text]), lambda: mechanism)

    def _holdout_auc(self, holdout: list[Example], bank: Bank, epsilon: float | None) -> float:
        """The first member's text stands in for a holdout."""
        is_suspect = self.has_label[self.labels, 0]
        suspects, is_in = [*compress(self.records, is_suspect)], self.is_in[is_suspect, 0]
        judge: Judge = HoldoutJudge(self.adapted, holdout)
        if epsilon is not None:
            mechanism = calibrate(epsilon, canaries.DELTA, -(-len(suspects) // _SEATS), 1.0)
            judge = PrivateJudge(
                self.adapted, sampler_of([[e] for e in holdout]), lambda: mechanism
            )
        scores = leaks.probed_scores(self.adapted, judge, bank, suspects, _SEATS)
        return auc(scores[is_in], scores[~is_in])
