"""Whether a bank helps on a text."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from priorchain.model.logits.reading import Reading
from priorchain_ledger import Reason, Rejected

STRENGTHS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0)
WORTHWHILE = 0.02  # the least drop in perplexity that is called a gain

_RESAMPLES = 2_000
_MIN_GROUPS = 8
_STRETCH = 64  # tokens


@dataclass(frozen=True)
class Comparison:
    """Perplexities, and the share by which the second is lower, with its 95% interval."""

    before: float
    after: float
    low: float
    high: float

    @property
    def drop(self) -> float:
        return 1 - self.after / self.before

    @property
    def is_worthwhile(self) -> bool:
        return self.low > 0 and self.drop >= WORTHWHILE


def compare(before: Reading, after: Reading) -> Comparison:
    """A paired bootstrap. It resamples whole documents, since a document's tokens are alike."""
    groups = _groups(before)
    gains, sizes = groups.bincount(before.losses() - after.losses()), groups.bincount()
    chance = torch.Generator().manual_seed(0)
    draws = (torch.randint(len(sizes), sizes.shape, generator=chance) for _ in range(_RESAMPLES))
    drops = torch.tensor([-math.expm1(-gains[draw].sum() / sizes[draw].sum()) for draw in draws])
    low, high = drops.quantile(torch.tensor([0.025, 0.975])).tolist()
    return Comparison(before.perplexity(), after.perplexity(), low, high)


def suggest_strength(text: Reading, bank: Tensor) -> float:
    gains = text.gains(bank, STRENGTHS)
    return STRENGTHS[gains.index(max(gains))] if bank.any() else 0.0


def deal(text: Reading, shares: tuple[int, ...]) -> list[Reading]:
    """Parts in about these proportions, with no document in two of them if there are enough."""
    owners = torch.arange(len(shares)).repeat_interleave(torch.tensor(shares))
    owner = owners[_groups(text) % len(owners)]
    return [text.rows(owner == part) for part in range(len(shares))]


def _groups(text: Reading) -> Tensor:
    """[tokens]: each token's document, or its stretch of text when documents are few."""
    names, documents = text.documents.unique(return_inverse=True)
    if len(names) >= _MIN_GROUPS:
        return torch.as_tensor(documents)
    if len(text) < _MIN_GROUPS * _STRETCH // 2:
        cause = f"the text has {len(text)} tokens, and an estimate needs"
        raise Rejected(Reason.BAD_FILE, f"{cause} {_MIN_GROUPS * _STRETCH // 2}")
    return torch.arange(len(text)) // min(_STRETCH, len(text) // _MIN_GROUPS)
