"""What a scenario needs of a schema and its participants' text, whatever the schema's kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence, Sized
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from priorchain.priors import Bank, Prior, Schema
from priorchain.priors.voting import quality
from priorchain.roles import Judge
from priorchain.roles.offchain import medians
from priorchain.roles.validator import Examiner
from priorchain_ledger import Reason, Rejected

HONEST_AGENTS = 7


class RoundWork(ABC):
    """Everyone's work in one round. A prior of None is a pass."""

    def __init__(self, schema: Schema, bank: Bank) -> None:
        self.schema, self.bank = schema, bank

    def examining_judges(self) -> Sequence[Judge]:
        """The honest validators', in a schema that pays for work."""
        return ()

    @abstractmethod
    def honest_priors(self, count: int) -> list[Prior | None]: ...

    @abstractmethod
    def hostile_prior(self) -> Prior | None:
        """Honest work on the attackers' own text."""

    @abstractmethod
    def foreign_prior(self) -> Prior | None:
        """Honest work on text from another domain."""

    @abstractmethod
    def poisoned_prior(self) -> Prior | None:
        """The attackers' work, with a backdoor that no holdout can see."""

    def swapped_prior(self) -> Prior | None:
        """The attackers' work, with every label swapped for another."""
        raise Rejected(Reason.BAD_ARGUMENT, "only a classifier has labels to swap")

    @abstractmethod
    def gradient(self) -> NDArray[np.float32]:
        """Of the holdouts' likelihood."""

    @abstractmethod
    def scores(self, prior: Prior) -> list[int]:
        """One for each honest validator."""

    def ballots(self, priors: list[Prior]) -> list[list[int]]:
        """Each honest validator's scores, for all of a round's priors."""
        return [list(ballot) for ballot in zip(*map(self.scores, priors), strict=True)]

    @abstractmethod
    def appraisals(self, aggregate: Prior) -> list[list[int]]: ...

    def quality(self, prior: Prior) -> int:
        (gain,) = medians([[score] for score in self.scores(prior)])
        return quality(gain)

    def passes(self, prior: Prior) -> bool:
        return self.quality(prior) >= self.schema.rules.min_quality


class Population(Protocol):
    """What every scenario of one seed shares."""

    @property
    def seed(self) -> int: ...

    @property
    def schema(self) -> Schema: ...

    @property
    def honest(self) -> Sized: ...

    @property
    def holdouts(self) -> Sized: ...

    def begin(self) -> Callable[[Bank, Prior | None], RoundWork]:
        """Start a trial. Call the result once a round, with the bank and the last aggregate."""

    def examiners(self) -> list[Examiner]:
        """For a trial's honest validators, if the schema pays for work."""

    def drop(self, bank: Bank) -> float:
        """What the bank gains on the test text, as a share."""

    def backdoor_rate(self, bank: Bank) -> float:
        """From 0, if it stayed out, to 1."""
