"""Adding a logit bank to a model's logits, with hooks that leave its weights alone.

The bank reads only the final hidden state of the same position, so it keeps no state of its own:
batches, padding, beams and the key-value cache need nothing from it.
"""

import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from priorchain.member.kinds.logits.basis import Basis
from priorchain.member.models.hooks import BankHooks, Hook, device_of


@torch.no_grad()
def rescales_logits(model: Any) -> bool:
    """Whether it scales or caps what its output layer gives, as Cohere's and Gemma 2 do."""
    seen: list[Tensor] = []
    tokens = torch.tensor([[1, 2]], device=device_of(model.get_input_embeddings()))
    with (
        model.get_output_embeddings().register_forward_hook(
            lambda _, inputs, output: seen.append(output.clone())
        ),
        torch.compiler.set_stance("force_eager"),  # compiled code would skip the new hook
    ):
        logits = model(input_ids=tokens, return_dict=True).logits
    return not torch.equal(logits.float(), seen[0].float().to(logits.device))


class LogitHooks(BankHooks):
    def __init__(self, model: Any, basis: Basis, candidates: Sequence[int], nats: Tensor) -> None:
        super().__init__()
        head = model.get_output_embeddings()
        self._basis, self._candidates, self._device = basis, candidates, device_of(head)
        self._hidden = threading.local()
        self.use(nats)
        if rescales_logits(model):
            # The bank was fitted to the final logits. PEFT generates with the inner model.
            inner = model.get_base_model() if hasattr(model, "get_base_model") else model
            self.enter_context(head.register_forward_pre_hook(Hook(self._keep_hidden)))
            for module in {model, inner}:
                self.enter_context(module.register_forward_hook(Hook(self._after_model)))
        else:
            # Here the model's own `loss` includes the bank too.
            self.enter_context(head.register_forward_hook(Hook(self._after_head)))

    def use(self, values: Tensor) -> None:
        moved = values.any(dim=0)  # most candidates never move
        tensors = (*self._basis.affine(), values[:, moved], torch.tensor(self._candidates)[moved])
        # One assignment, so that a forward pass on another thread sees one round or the other.
        self._tensors = tuple(tensor.to(self._device) for tensor in tensors)

    def _add(self, hidden: Tensor, logits: Tensor) -> Tensor:
        down, offset, nats, tokens = (tensor.to(logits.device) for tensor in self._tensors)
        shift = torch.nn.functional.linear(hidden.to(down), down, offset) @ nats
        return logits.index_add(-1, tokens, shift.to(logits.dtype))

    def _after_head(self, _: Any, inputs: tuple[Tensor, ...], logits: Tensor) -> Tensor:
        return self._add(inputs[0], logits)

    def _keep_hidden(self, _: Any, inputs: tuple[Tensor, ...]) -> None:
        self._hidden.state = inputs[0]

    def _after_model(self, _: Any, inputs: Any, output: Any) -> Any:
        if (hidden := vars(self._hidden).pop("state", None)) is None:
            return output
        if isinstance(output, tuple):  # the logits come first, or after the loss
            at = 0 if output[0].ndim else 1
            return (*output[:at], self._add(hidden, output[at]), *output[at + 1 :])
        output.logits = self._add(hidden, output.logits)
        return output
