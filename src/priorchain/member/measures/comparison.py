"""Two losses on the same text, and how sure the difference is."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from priorchain_ledger import Reason, Rejected

STRENGTHS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0)  # those that `eval` may suggest
WORTHWHILE = 0.02  # the least drop in perplexity that is called a gain

_RESAMPLES = 2_000
_MIN_GROUPS = 8
_RUN = 64  # tokens


@dataclass(frozen=True)
class Comparison:
    """Perplexities, and the share by which the second is lower, with its 95% interval."""

    before: float
    after: float
    low: float
    high: float

    def __str__(self) -> str:
        return (
            f"Perplexity {self.before:.2f} -> {self.after:.2f}: a drop of {self.drop:.1%} "
            f"(95% interval {self.low:.1%} to {self.high:.1%})"
        )

    @property
    def drop(self) -> float:
        return 1 - self.after / self.before

    @property
    def is_worthwhile(self) -> bool:
        return self.low > 0 and self.drop >= WORTHWHILE


def compare_losses(before: Tensor, after: Tensor, groups: Tensor) -> Comparison:
    """A paired bootstrap over groups of tokens. Each argument has one entry for each token."""
    gains, sizes = groups.bincount(before - after), groups.bincount()
    chance = torch.Generator().manual_seed(0)
    draws = (torch.randint(len(sizes), sizes.shape, generator=chance) for _ in range(_RESAMPLES))
    drops = torch.tensor([-math.expm1(-gains[draw].sum() / sizes[draw].sum()) for draw in draws])
    low, high = drops.quantile(torch.tensor([0.025, 0.975])).tolist()
    return Comparison(math.exp(before.mean()), math.exp(after.mean()), low, high)


def groups_of(documents: Tensor) -> Tensor:
    """Each token's document, since a document's tokens are alike; or its run of tokens, if few."""
    names, numbers = documents.unique(return_inverse=True)
    if len(names) >= _MIN_GROUPS:
        return torch.as_tensor(numbers)
    if (tokens := len(documents)) < (least := _MIN_GROUPS * _RUN // 2):
        cause = f"the text has {tokens} tokens, and an estimate needs {least}"
        raise Rejected(Reason.BAD_FILE, f"{cause}, or {_MIN_GROUPS} records")
    return torch.arange(tokens) // min(_RUN, tokens // _MIN_GROUPS)
