"""What the demo needs of each kind of schema."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from priorchain import v1 as pb
from priorchain.chain.file_model import EngineName
from priorchain.demo.participants import Member
from priorchain.member.corpus import Record, Tally
from priorchain.member.kinds.interface import Judging, Learning
from priorchain.member.rounds.duties import Duties
from priorchain.priors import Bank
from priorchain.simulation.attacks import ATTACKS

HONEST = "honest"


@dataclass(frozen=True)
class Settings:
    agents: int
    byzantine: int
    rounds: int
    seed: int
    engine: EngineName | None
    corpus: Path | None
    tokens: int | None
    attacks: Sequence[str]

    @property
    def honest(self) -> int:
        return self.agents - self.byzantine

    def behaviour_of(self, agent: int) -> str:
        if agent < self.honest:
            return HONEST
        return self.attacks[(agent - self.honest) % len(self.attacks)]


class Display(Protocol):
    def say(self, line: str) -> None: ...

    def progress(self, what: str, total: int) -> AbstractContextManager[Callable[[int], None]]: ...

    def round_closed(self, round: pb.Round, members: list[Member]) -> None: ...


@dataclass(frozen=True)
class Scores:
    """Each figure is for the base model, one member alone, the network and the pooled text."""

    test_tokens: int = 0
    perplexity: dict[str, float] = field(default_factory=dict)
    accuracy: dict[str, float] = field(default_factory=dict)
    exact_match: dict[str, float] = field(default_factory=dict)
    examples: list[dict[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Played:
    """The work that went into the rounds, and the bank that came of them."""

    duties: Duties
    agents: list[Learning]  # honest work for every agent; the attackers spoil theirs
    judges: list[Judging]
    bank: Bank


@dataclass(frozen=True)
class Task:
    """Everyone's records. They are read, learned and judged as any member's are."""

    sample: Sequence[Record]
    agents: Sequence[Sequence[Record]]
    holdouts: Sequence[Sequence[Record]]  # with none, the honest agents are the validators too
    score: Callable[[Played], Scores]
    story: str = ""
    member_options: dict[str, Any] = field(default_factory=dict)
    design_options: dict[str, Any] = field(default_factory=dict)
    read: Tally | None = None  # of a corpus that the records came from


@dataclass(frozen=True)
class Demo:
    """One kind's demo, with its usual numbers."""

    agents: int
    byzantine: int
    rounds: int
    deal: Callable[[Any, Settings], Task]  # from the model
    own_options: tuple[str, ...] = ()
    attacks: Sequence[str] = tuple(ATTACKS)  # one that is not among those is in the records
    epsilon: float | None = None
