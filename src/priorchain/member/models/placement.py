"""Where a language model runs and in what precision, and the memory that this takes."""

import ctypes
import logging
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, cast

import psutil
import torch
import transformers
from transformers import modeling_utils
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from priorchain.member.models import widening
from priorchain.member.models.options import SAVING_MEMORY, Precision
from priorchain_ledger import Reason, Rejected

log = logging.getLogger(__name__)

AUTO = "auto"
_WORKING_BYTES = 1.5e9  # for the libraries, a pack's activations and its logits
_LEAST_AMX_WIDTH = 1_024
_NF4_BYTES = 0.52  # for each weight, with its share of the scales


@dataclass(frozen=True)
class Placement:
    device: torch.device  # the first, if it is spread
    is_spread: bool
    precision: Precision | None

    @classmethod
    def of(cls, device: str, precision: Precision | None = None) -> Self:
        place = checked_device(device)
        return cls(place, device == AUTO and place.type != "cpu", precision)

    @property
    def is_quantised(self) -> bool:
        return self.precision == Precision.NF4

    def dtype_for(self, config: Any) -> torch.dtype:
        """Of the arithmetic. On most CPUs, half precision saves only memory."""
        if self.precision and not self.is_quantised:
            return cast(torch.dtype, getattr(torch, self.precision))
        stored = config.dtype or torch.float32
        stored = getattr(torch, stored) if isinstance(stored, str) else stored
        is_worth_it = stored == torch.bfloat16 and (self.is_quantised or _gains_from_amx(config))
        if self.device.type != "cpu" or is_worth_it:
            return cast(torch.dtype, stored)
        return torch.float32

    def arguments(self, config: Any) -> dict[str, Any]:
        """For `from_pretrained`. Weights go straight to their device, and not through the host."""
        found: dict[str, Any] = {"dtype": self.dtype_for(config)}
        if self.device.type != "cpu" or self.is_quantised:
            found["device_map"] = AUTO if self.is_spread else self.device
        if self.is_quantised:
            _import_bitsandbytes()
            is_slow = self.device.type == "cpu" and not widening.is_native(found["dtype"])
            found["quantization_config"] = transformers.BitsAndBytesConfig(
                load_in_4bit=True,
                bnb_4bit_quant_type="nf4",
                bnb_4bit_use_double_quant=True,
                bnb_4bit_compute_dtype=torch.float32 if is_slow else found["dtype"],
            )
        return found

    @contextmanager
    def reading(self) -> Iterator[None]:
        """transformers maps each file, and would keep all of it resident beside the 4-bit copy."""
        mapping = modeling_utils.safe_open  # type: ignore[attr-defined]

        def unmapped(*arguments: Any, **named: Any) -> Any:
            return mapping(*arguments, **named | {"backend": "pread"})

        vars(modeling_utils)["safe_open"] = unmapped if self.is_quantised else mapping
        try:
            yield
        finally:
            vars(modeling_utils)["safe_open"] = mapping

    def announce(self, config: Any) -> None:
        """From the config alone, so before the weights are fetched."""
        with torch.device("meta"):
            empty = transformers.AutoModelForCausalLM.from_config(
                config, trust_remote_code=False, attn_implementation="eager"
            )
        linear = (one for one in empty.modules() if isinstance(one, torch.nn.Linear | Conv1D))
        head = empty.get_output_embeddings()
        quantised = self.is_quantised * sum(one.weight.numel() for one in linear if one is not head)
        plain = (empty.num_parameters() - quantised) * self.dtype_for(config).itemsize
        needed = plain + _NF4_BYTES * quantised + _WORKING_BYTES
        log.info("It needs about %.1f GB on %s", needed / 1e9, self.device)
        if self.device.type == "cpu" and needed > (total := psutil.virtual_memory().total):
            cause = f"the model needs about {needed / 1e9:.0f} GB, and there are {total / 1e9:.0f}"
            raise Rejected(Reason.TOO_LARGE, f"{cause}: {SAVING_MEMORY}")

    def prepare(self, network: Any) -> None:
        if self.device.type == "cpu" and not widening.is_native(network.dtype):
            widening.widen(network)
        for name, module in list(network.named_modules()):
            if isinstance(module, NewGELUActivation):  # the same function, in one kernel for eight
                network.set_submodule(name, torch.nn.GELU("tanh"))
            # In eval mode, some CPUs repack these weights into a form that has no backward pass.
            if type(module).__name__ == "Linear4bit":
                module.train()
        if self.is_quantised and platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)  # quantising leaves holes that no other thread reuses


def _gains_from_amx(config: Any) -> bool:
    """A small model's time goes less on matrix products, and its weights are small anyway."""
    width = getattr(config.get_text_config(), "hidden_size", 0)
    return bool(width >= _LEAST_AMX_WIDTH and torch.cpu.get_capabilities().get("amx_bf16"))


def checked_device(name: str) -> torch.device:
    if name == AUTO:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise Rejected(Reason.BAD_ARGUMENT, f"cannot use device {name!r}: {cause}") from error
    return torch.device(name)


def _import_bitsandbytes() -> None:
    """Where it can import `kernels`, it fetches code from the Hub."""
    before = sys.modules.get("kernels", _ABSENT)
    sys.modules["kernels"] = None  # type: ignore[assignment]
    try:
        import bitsandbytes  # noqa: F401
    finally:
        del sys.modules["kernels"]
        if before is not _ABSENT:
            sys.modules["kernels"] = before


_ABSENT: Any = object()
