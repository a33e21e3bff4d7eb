"""The interface of a kind of schema. Each kind has a folder, and `kinds.py` chooses one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

from torch import Tensor

from priorchain.member.corpus import Corpus
from priorchain.member.models.hooks import BankHooks
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.privacy.budgets import Budget
from priorchain.priors import Bank, Prior, Schema
from priorchain_ledger import Reason, Rejected

# Shows one piece of work, of a name and a size. Call what it yields with each amount done.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]


@dataclass(frozen=True)
class DesignOptions:
    """None leaves the choice to the kind."""

    max_tokens: int
    protect_general: bool | None = None
    features: int | None = None  # these three are for logits
    candidates: int | None = None
    probe: int | None = None
    rank: int | None = None  # for adapters


@dataclass(frozen=True)
class LearningOptions:
    """None leaves the choice to the kind."""

    max_tokens: int | None = None
    min_documents: int | None = None  # for logits
    round_tokens: int | None = None  # these two are for adapters
    state_file: Path | None = None


@dataclass(frozen=True)
class Learning:
    """What `roles.Agent` needs, and how many tokens lie behind it."""

    behaviour: Callable[[Bank], Prior | None]
    text_id: str
    tokens: int
    is_exhausted: Callable[[int], bool] | None = None


class Scoring(Protocol):
    """A `roles.Judge`."""

    def score(self, bank: Bank, priors: list[Prior]) -> list[int] | None: ...

    def appraise(self, bank: Bank, aggregate: Prior) -> list[int] | None: ...


@dataclass(frozen=True)
class Lora:
    """In PEFT's terms: the keys of its config that vary, and the weights by module."""

    config: dict[str, Any]
    weights: dict[str, Tensor]


class Kind(ABC):
    """A schema with its basis decoded. `values` is a float tensor of the bank's shape."""

    basis: Any

    def __init__(self, schema: Schema, basis_data: bytes) -> None:
        self.schema, self.basis_data = schema, basis_data

    @classmethod
    @abstractmethod
    def design(
        cls,
        model: LanguageModel,
        name: str,
        sample: Corpus,
        options: DesignOptions,
        progress: Progress,
    ) -> Self:
        """A new schema, from public text."""

    @property
    @abstractmethod
    def min_signal(self) -> int:
        """A score, in micro-nats, that random signs seldom reach in either direction."""

    @abstractmethod
    def learn(
        self, model: LanguageModel, text: Corpus, options: LearningOptions, progress: Progress
    ) -> Learning:
        """An honest agent's work."""

    @abstractmethod
    def judge(
        self, model: LanguageModel, holdout: Corpus, max_tokens: int, progress: Progress
    ) -> tuple[Scoring, int]:
        """An honest validator's work, and the tokens that it scores on."""

    def judge_privately(
        self, model: LanguageModel, holdout: Corpus, budget: Budget, progress: Progress
    ) -> tuple[Scoring, int]:
        """The same with differential privacy, on all of the holdout."""
        raise Rejected(Reason.BAD_ARGUMENT, f"{self.schema.name} has no differential privacy")

    def learn_privately(
        self, model: LanguageModel, text: Corpus, budget: Budget, state: Path, progress: Progress
    ) -> Learning:
        raise Rejected(Reason.BAD_ARGUMENT, f"{self.schema.name} has no differential privacy")

    @abstractmethod
    def check_fits(self, network: Any) -> None:
        """Refuse a model of another shape."""

    @abstractmethod
    def attach(self, network: Any, values: Tensor, *, will_change: bool) -> BankHooks: ...

    @abstractmethod
    def export(self, values: Tensor, network: Callable[[], Any]) -> Lora:
        """`network` loads the model, for a kind that has to look at it."""

    def plain_tensors(self) -> dict[str, Tensor]:
        """What an exported bank adds for readers without Priorchain."""
        return {}
