"""What is known of a kind of schema before any model is loaded. It takes no torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from enum import Enum, auto
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar

from priorchain.member.corpus.corpus import Purpose
from priorchain.member.models.options import LANGUAGE_MODEL, LOADING
from priorchain.member.options import Options, option
from priorchain.priors import Bank, Schema
from priorchain_ledger import Reason, Rejected

if TYPE_CHECKING:
    from priorchain.member.kinds.interface import Kind


class Job(Enum):
    """The jobs for which a kind may have options of its own."""

    DESIGN = auto()
    LEARN = auto()
    EXPORT = auto()


class DesignOptions(Options):
    max_tokens: int = option("How much of the sample to read.", 4_000, ge=2)
    protect_general: bool | None = option(
        "Keep the bank from changing the model on general text. On by default."
    )


class LearningOptions(Options):
    max_tokens: int | None = option(
        "How much text to use: by default all, or 10,000 for logits.", ge=2
    )


class KindInfo(ABC):
    name: ClassVar[str]  # as --kind takes it
    basis_kind: ClassVar[str]  # as the chain records it
    summary: ClassVar[str]  # for --help
    fitted: ClassVar[str]  # what an estimate fits, at the start of a sentence
    learns_answers: ClassVar[bool]  # or else it learns every token
    model_class: ClassVar[str] = LANGUAGE_MODEL
    default_model: ClassVar[str | None] = None
    default_epsilon: ClassVar[float | None] = None  # with none, a schema's creator must choose
    purpose: ClassVar[Purpose] = Purpose.LANGUAGE  # for which its members' records are read
    counted_in: ClassVar[str] = "tokens"
    needs_a_sample: ClassVar[bool] = True
    # Whether a member reads each record once, for both roles, and so has no holdout.
    releases_once: ClassVar[bool] = False
    why_not_private: ClassVar[str] = ""
    options: ClassVar[Mapping[Job, type[Options]]]
    formats: ClassVar[Mapping[str, bool]]  # its exports, each with whether it is a folder
    class_name: ClassVar[str]  # of its `Kind`, as MODULE:NAME

    @property
    def sample_purpose(self) -> Purpose:
        return Purpose.LABELLING if self.purpose == Purpose.LABELS else self.purpose

    def implementation(self) -> "type[Kind]":
        """It loads torch."""
        with LOADING:
            found: type[Kind] = resolve_name(self.class_name)
        return found

    def check_can_be_private(self) -> None:
        if self.why_not_private:
            raise Rejected(Reason.BAD_ARGUMENT, f"cannot use --epsilon: {self.why_not_private}")

    @abstractmethod
    def describe(self, schema: Schema, basis: bytes) -> str:
        """The bank's shape, in a few words."""

    @abstractmethod
    def summarise(
        self, schema: Schema, basis: Callable[[], bytes], bank: Bank, count: int
    ) -> dict[str, Any]:
        """For `query bank`: the parts that it moves most. `basis` fetches the basis."""
