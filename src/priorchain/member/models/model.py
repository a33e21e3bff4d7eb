"""What a schema records of its model, whether that writes text or encodes it."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import torch

from priorchain.member.models import matching
from priorchain_ledger import Reason, Rejected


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


def checked_device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise Rejected(Reason.BAD_ARGUMENT, f"cannot use device {name!r}: {cause}") from error
    return torch.device(name)
