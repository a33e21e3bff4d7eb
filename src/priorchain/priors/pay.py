"""Who has worked in a round of a schema that pays for work. It is all in integers.

Agreeing with the others' scores would pay a validator to copy them. So a ballot has *checks*:
measurements of public things that are new in each round. All who make them get the same numbers,
and nobody can guess them. Only such validators have a say in whose prior is work.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from operator import mul

from priorchain import v1 as pb
from priorchain.priors.voting import median_gains

CHECKS, MAX_CHECK = 32, 1_000


@dataclass(frozen=True)
class Verdict:
    is_checked: list[bool]  # for each ballot
    is_work: list[bool]  # for each prior


def verdict_of(ballots: Sequence[pb.Ballot | pb.Vote], stakes: Sequence[int]) -> Verdict:
    """A third of the checked stake is enough, since the rest may have other labels."""
    median = median_gains([ballot.checks or [0] * CHECKS for ballot in ballots], stakes)
    is_checked = [bool(ballot.checks) and _agree(ballot.checks, median) for ballot in ballots]
    checked = sum(compress(stakes, is_checked))
    if 2 * checked <= sum(stakes):
        return Verdict([False] * len(ballots), [False] * len(ballots[0].gains))
    trusted = list(compress(stakes, is_checked))
    columns = zip(*(ballot.work for ballot in compress(ballots, is_checked)), strict=True)
    return Verdict(is_checked, [3 * sum(compress(trusted, said)) >= checked for said in columns])


def _agree(checks: Sequence[int], median: Sequence[int]) -> bool:
    """A cosine above 0.6. A quantised model reaches that, and one guess in 10,000 does."""
    product = _dot(checks, median)
    return product > 0 and 25 * product**2 > 9 * _dot(checks, checks) * _dot(median, median)


def _dot(one: Sequence[int], other: Sequence[int]) -> int:
    return int(sum(map(mul, one, other)))
