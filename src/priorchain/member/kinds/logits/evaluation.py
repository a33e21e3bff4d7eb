"""Whether a bank helps on a text."""

import torch
from torch import Tensor

from priorchain.member.kinds.logits.reading import Reading
from priorchain.member.measures.comparison import STRENGTHS, Comparison, compare_losses, groups_of


def compare(before: Reading, after: Reading) -> Comparison:
    return compare_losses(before.losses(), after.losses(), groups_of(before.documents))


def suggest_strength(text: Reading, bank: Tensor) -> float:
    gains = text.gains(bank, STRENGTHS)
    return STRENGTHS[gains.index(max(gains))] if bank.any() else 0.0


def deal(text: Reading, shares: tuple[int, ...]) -> list[Reading]:
    """Parts in about these proportions, with no document in two of them if there are enough."""
    owners = torch.arange(len(shares)).repeat_interleave(torch.tensor(shares))
    owner = owners[groups_of(text.documents) % len(owners)]
    return [text.rows(owner == part) for part in range(len(shares))]
