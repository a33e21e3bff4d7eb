"""What the hooks of both kinds of bank have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch import Tensor

from priorchain_ledger import Reason, Rejected


class BankHooks(ExitStack, ABC):
    """A bank on a model. Closing it removes every hook."""

    @abstractmethod
    def use(self, values: Tensor) -> None:
        """Take up other values, of the bank's shape. Another thread may be running the model."""


@dataclass(frozen=True)
class Hook:
    """A hook that refuses to be copied with its model: nothing could remove it from the copy."""

    function: Callable[..., Any]

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.function(*arguments, **named)

    def __reduce__(self) -> NoReturn:
        cause = "a model with a bank on it cannot be copied or pickled"
        raise Rejected(Reason.BAD_ARGUMENT, f"{cause}: detach the bank, and attach it to the copy")


def device_of(module: Any) -> torch.device:
    """Where its weights are, or the CPU if they are offloaded."""
    devices = (weights.device for weights in module.parameters() if not weights.is_meta)
    return next(devices, torch.device("cpu"))
