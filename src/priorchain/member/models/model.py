"""What a schema records of its model, whether that writes text or encodes it."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

from priorchain.member.models import matching


class Model(ABC):
    id: str
    commit: str | None  # none for a folder
    network: Any
    tokenizer: Any

    @property
    @abstractmethod
    def fingerprint(self) -> bytes:
        """Of the weights."""

    @property
    @abstractmethod
    def settings(self) -> dict[str, str]: ...

    @cached_property
    def tokenizer_fingerprint(self) -> bytes:
        return matching.tokenizer_fingerprint(self.tokenizer)

    @property
    def reads_bos(self) -> bool:
        return True

    def read_without_bos(self) -> None:  # noqa: B027
        """For a schema of release 0.1, all of which have language models."""
