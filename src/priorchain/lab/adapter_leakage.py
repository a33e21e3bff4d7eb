"""What an adapter's priors and ballots reveal. Each figure is an AUC, of which 0.5 is no leak."""

from collections.abc import Sequence
from itertools import islice

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from priorchain.lab.leakage import auc, unmixed
from priorchain.member.batches.examples import Example
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.judging import in_units
from priorchain.priors import Bank, Prior
from priorchain.roles import Judge
from priorchain.roles.offchain import Round


def agreements(
    adapted: AdaptedModel, rounds: Sequence[Round], suspects: list[Example]
) -> tuple[Tensor, Tensor]:
    """[suspects, agents]: how far an agent's signs follow a record's gradient, over the rounds.

    The second result leaves out what the other suspects' gradients explain.
    """
    plain, own, size = [], [], adapted.basis.layout.positions
    for round in rounds:
        signs = torch.stack([_signs(prior, size) for prior in round.priors])
        descents = _descents(adapted, round.before, suspects)
        plain.append(descents @ signs.T)
        own.append(unmixed(descents @ descents.T, plain[-1]))
    return torch.stack(plain).sum(dim=0), torch.stack(own).sum(dim=0)


def label_auc(agreement: Tensor, labels: Tensor, has_label: Tensor) -> float:
    """From records that no agent has, whether an agent has others with the same label."""
    by_label = torch.stack([agreement[labels == one].mean(dim=0) for one in range(len(has_label))])
    by_label -= by_label.mean(dim=1, keepdim=True)
    return auc(by_label[has_label], by_label[~has_label])


def membership_auc(agreement: Tensor, labels: Tensor, has_label: Tensor, is_in: Tensor) -> float:
    """Among the records with a label that an agent has, whether it has this one."""
    for label in range(len(has_label)):
        agreement[labels == label] -= agreement[labels == label].mean(dim=0)
    return auc(agreement[is_in], agreement[has_label[labels] & ~is_in])


def probed_scores(
    adapted: AdaptedModel, judge: Judge, bank: Bank, suspects: list[Example], seats: int
) -> Tensor:
    """An attacker with `seats` agent seats sends one prior for each record that it suspects.

    The prior is that record's gradient, less the mean of them all. A score is linear in the
    holdout's records, so the attacker then solves for them.
    """
    descents, values = _descents(adapted, bank, suspects), in_units(bank)
    probes = (descents - descents.mean(dim=0)).sign()
    padded = (pad(one, (0, values.numel() - len(one))).view(values.shape) for one in probes)
    priors, scores = (Prior.from_signs(one.int().numpy(), [1] * len(one)) for one in padded), []
    while sent := list(islice(priors, seats)):
        scores += judge.score(bank, sent) or [0] * len(sent)
    overlaps = probes @ descents.T
    return unmixed(overlaps / overlaps.diag()[:, None], torch.tensor(scores) / overlaps.diag())


def _descents(adapted: AdaptedModel, bank: Bank, suspects: list[Example]) -> Tensor:
    gradients = adapted.each_gradient(suspects, in_units(bank))
    return torch.stack([-normalize(one, dim=0) for one in gradients])


def _signs(prior: Prior | None, size: int) -> Tensor:
    return torch.from_numpy(prior.signs()).ravel()[:size].float() if prior else torch.zeros(size)
