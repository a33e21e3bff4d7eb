"""The lab's study of privacy, on the demo's tickets: the audit, and what leaks without it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import torch

from priorchain.lab import adapter_leakage as leaks
from priorchain.lab import canaries
from priorchain.lab.canaries import Audited
from priorchain.lab.leakage import auc
from priorchain.member.batches import stream
from priorchain.member.batches.examples import Example
from priorchain.member.corpus import Pair
from priorchain.member.kinds.adapter import AdapterDesign
from priorchain.member.kinds.adapter.kind import AdapterKind
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.progress import Progress, logged
from priorchain.member.rounds.duties import Duties
from priorchain.priors import Bank
from priorchain.roles import Judge, offchain
from priorchain.simulation import tickets
from priorchain.simulation.records import corpus_of

_MEMBERS, _ROUNDS, _SEATS = 3, 8, 8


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

    kind = AdapterKind.design(
        model, "lab", corpus_of(task.sample), AdapterDesign(), logged, is_private=True
    )
    adapted = kind.on(model)
    # Each ticket is in a member's text on the toss of a coin, if the member has its desk.
    desks = [{ticket.completion for ticket in member} for member in task.members]
    pool, names = [*dict.fromkeys(chain(*task.members))], sorted(set().union(*desks))
    labels = torch.tensor([names.index(ticket.completion) for ticket in pool])
    has_label = torch.tensor([[name in own for own in desks] for name in names])
    is_in = has_label[labels] & torch.from_numpy(chance.random((len(pool), _MEMBERS)) < 0.5)
    with TemporaryDirectory() as homes, progress("Attacking", 3) as advance:
        planted = canaries.plant(count, len(model.tokenizer), chance)
        audit = canaries.audit(adapted, read(task.members[0]), planted, epsilon, chance)
        advance(1)
        suspects = _Suspects(kind, model, Path(homes), pool, labels, has_label, is_in)
        judges = [Duties.of(kind, model).judge(corpus_of(one)).judge for one in task.holdouts]
        plain = suspects.exposed(judges, None)
        advance(1)
        private = suspects.exposed(judges, epsilon)
        advance(1)
    found = [Leak(question, plain[question], private[question]) for question in plain]
    return PrivacyFindings(epsilon, canaries.DELTA, count, audit, found)


@dataclass(frozen=True)
class _Suspects:
    kind: AdapterKind
    model: LanguageModel
    homes: Path  # for the private members' budgets
    records: list[Pair]
    labels: torch.Tensor  # [records]
    has_label: torch.Tensor  # [labels, members]
    is_in: torch.Tensor  # [records, members]

    def exposed(self, judges: Sequence[Judge], epsilon: float | None) -> dict[str, float]:
        texts = [[*compress(self.records, own)] for own in self.is_in.T]
        agents = [self._duties(epsilon, _ROUNDS).learner(corpus_of(t)).behaviour for t in texts]
        schema, adapted = self.kind.schema, self.kind.on(self.model)
        empty = Bank.empty(*schema.shape)
        rounds = list(offchain.play(empty, agents, judges, schema.rules, _ROUNDS, patience=_ROUNDS))
        agreement, own = leaks.agreements(adapted, rounds, self._examples(self.records))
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

    def _duties(self, epsilon: float | None, rounds: int) -> Duties:
        """Of a member with a home of its own, whose budget lasts for just those rounds."""
        if epsilon is None:
            return Duties.of(self.kind, self.model, round_tokens=tickets.ROUND_TOKENS)
        home = mkdtemp(dir=self.homes)
        return Duties.of(self.kind, self.model, epsilon=epsilon, private_rounds=rounds, home=home)

    def _examples(self, records: Iterable[Pair]) -> list[Example]:
        return list(stream.examples_of(self.model, records))

    def _holdout_auc(self, holdout: list[Pair], bank: Bank, epsilon: float | None) -> float:
        """The first member's text stands in for a holdout."""
        is_suspect = self.has_label[self.labels, 0]
        suspects = self._examples(compress(self.records, is_suspect))
        is_in = self.is_in[is_suspect, 0]
        rounds = math.ceil(len(suspects) / _SEATS / 2)  # a round's budget is for two ballots
        judge = self._duties(epsilon, rounds).judge(corpus_of(holdout)).judge
        scores = leaks.probed_scores(self.kind.on(self.model), judge, bank, suspects, _SEATS)
        return auc(scores[is_in], scores[~is_in])
