"""What hostile validators vote. None of them measures anything."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from priorchain.priors.voting import STRENGTHS

_EXTREME = 1_000_000  # micro-nats


@dataclass(frozen=True)
class Question:
    authors: list[str]  # of the priors to score; empty in an appraisal
    friends: frozenset[str]
    rival: str
    earlier: dict[str, int]  # last round's median for each author
    earlier_appraisal: list[int]
    chance: np.random.Generator

    def __len__(self) -> int:
        return len(self.authors) or len(STRENGTHS)


BallotAttack = Callable[[Question], list[int]]


def constant(question: Question) -> list[int]:
    return [10_000] * len(question)


def noise(question: Question) -> list[int]:
    return [int(gain) for gain in question.chance.integers(-_EXTREME, _EXTREME, len(question))]


def echo(question: Question) -> list[int]:
    scores = [question.earlier.get(author, 0) for author in question.authors]
    return scores or question.earlier_appraisal or [0] * len(question)


def partisan(question: Question) -> list[int]:
    """Boost the friends and bury one rival."""
    return [
        _EXTREME if author in question.friends else -_EXTREME if author == question.rival else gain
        for author, gain in zip(question.authors, echo(question), strict=False)
    ] or echo(question)


def tyrant(question: Question) -> list[int]:
    """Bury everyone but the friends, and accept any aggregate."""
    scores = [_EXTREME if author in question.friends else -_EXTREME for author in question.authors]
    return scores or constant(question)
