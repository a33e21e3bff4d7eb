"""What an adapter's priors and ballots reveal. Each figure is an AUC, of which 0.5 is no leak."""

from collections.abc import Sequence
from itertools import islice

import torch
from torch import Tensor

from priorchain.lab.leakage import auc
from priorchain.model.adapter.adapted import AdaptedModel
from priorchain.model.adapter.judging import in_units
from priorchain.model.examples import Example
from priorchain.priors import Bank, Prior
from priorchain.roles import Judge
from priorchain.simulation.offchain import Round


def agreements(adapted: AdaptedModel, rounds: Sequence[Round], suspects: list[Example]) -> Tensor:
    """[suspects, agents]: how far an agent's signs follow a record's gradient, over the rounds."""
    total, size = torch.zeros(len(suspects), len(rounds[0].priors)), adapted.basis.layout.positions
    for round in rounds:
        signs = torch.stack([_signs(prior, size) for prior in round.priors])
        gradients = adapted.each_gradient(suspects, in_units(round.before))
        for row, gradient in zip(total, gradients, strict=True):
            row -= signs @ torch.nn.functional.normalize(gradient, dim=0)
    return total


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

    The prior is that record's gradient, less the mean of them all. It reads the validator's score.
    """
    values = in_units(bank)
    unit = torch.nn.functional.normalize
    gradients = torch.stack([unit(one, dim=0) for one in adapted.each_gradient(suspects, values)])
    own = torch.nn.functional.pad(
        gradients.mean(dim=0) - gradients, (0, values.numel() - gradients.shape[1])
    )
    signs = (one.view(values.shape).sign().int().numpy() for one in own)
    priors, scores = (Prior.from_signs(one, [1] * len(one)) for one in signs), []
    while sent := list(islice(priors, seats)):
        scores += judge.score(bank, sent) or [0] * len(sent)
    return torch.tensor(scores).float()


def _signs(prior: Prior | None, size: int) -> Tensor:
    return torch.from_numpy(prior.signs()).ravel()[:size].float() if prior else torch.zeros(size)
