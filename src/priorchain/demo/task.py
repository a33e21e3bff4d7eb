"""What the demo needs of each kind of schema."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

from priorchain import v1 as pb
from priorchain.chain.file_model import EngineName
from priorchain.demo.participants import Member
from priorchain.member.kinds.interface import Learning
from priorchain.priors import Bank, Schema
from priorchain.roles import Judge


@dataclass(frozen=True)
class Settings:
    agents: int
    byzantine: int
    rounds: int
    seed: int
    engine: EngineName | None

    @property
    def honest(self) -> int:
        return self.agents - self.byzantine


class Display(Protocol):
    def say(self, line: str) -> None: ...

    def progress(self, what: str, total: int) -> AbstractContextManager[Callable[[int], None]]: ...

    def round_closed(self, round: pb.Round, members: list[Member]) -> None: ...


@dataclass(frozen=True)
class Scores:
    """Each figure is for the base model, one member alone, the network and the pooled text."""

    test_tokens: int
    perplexity: dict[str, float]
    exact_match: dict[str, float] = field(default_factory=dict)
    examples: list[dict[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Task:
    schema: Schema
    basis: bytes
    agents: list[Learning]  # honest work for every agent; the attackers then spoil theirs
    judges: list[Judge]
    score: Callable[[Bank], Scores]
