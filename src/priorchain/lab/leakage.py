"""How well an agent's public priors tell whether a given document was in its text."""

import torch
from torch import Tensor

from priorchain.lab.logits import TextPopulation
from priorchain.member.kinds.logits.fitting import Learner
from priorchain.member.kinds.logits.judge import HoldoutJudge
from priorchain.member.kinds.logits.reading import Reading
from priorchain.priors import Bank
from priorchain.roles import offchain

_RIDGE = 0.1


def membership_auc(population: TextPopulation, min_documents: int, rounds: int) -> float:
    """The attacker has the document, and asks whose signs agree most with its gradient.

    Members are each agent's own documents, and the rest are the test text's.
    """
    learners = [Learner(text, population.background, min_documents) for text in population.honest]
    suspects = Reading.join([*population.honest, population.test])
    owners = [own for own, text in enumerate(population.honest) for _ in text.documents.unique()]
    names = torch.cat([text.documents.unique() for text in (*population.honest, population.test)])
    documents = [suspects.rows(suspects.documents == name) for name in names]
    rules, empty = population.schema.rules, Bank.empty(*population.schema.shape)
    judges = [HoldoutJudge(holdout, rules.probe) for holdout in population.holdouts]
    agreement = torch.zeros(len(documents), len(learners))
    for round in offchain.play(empty, learners, judges, rules, rounds):
        signs = torch.zeros(len(learners), empty.values.size)
        for row, prior in zip(signs, round.priors, strict=True):
            if prior:
                row += torch.from_numpy(prior.signs()).ravel()
        for row, document in zip(agreement, documents, strict=True):
            row += signs @ document.with_bank(round.before).derivatives()[0].ravel()
    # Some documents agree with everyone, and some agents with everything.
    scores = agreement - agreement[len(owners) :].mean(dim=0)
    scores = (scores - scores.mean(dim=1, keepdim=True)) / scores.std(dim=1, keepdim=True).clamp(
        min=1e-9
    )
    return auc(scores[torch.arange(len(owners)), owners], scores[len(owners) :].ravel())


def unmixed(overlaps: Tensor, observed: Tensor) -> Tensor:
    """Each record's part in what was observed, by ridge regression. `overlaps` has a unit diagonal.

    Records with similar gradients mask each other. An attacker who knows them all can undo that.
    """
    damped = overlaps.double() + _RIDGE * torch.eye(len(overlaps))
    return torch.as_tensor(torch.linalg.solve(damped, observed.double()))


def auc(members: Tensor, others: Tensor) -> float:
    """The chance that a member outscores a non-member, with a tie counted as half."""
    return float(((members[:, None] - others).sign().mean() + 1) / 2)
