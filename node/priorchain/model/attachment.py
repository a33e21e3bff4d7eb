"""Adding a bank to a transformers model's logits, with hooks that leave its weights alone.

The bank reads only the final hidden state of the same position, so it keeps no state of its own:
batches, padding, beams and the key-value cache need nothing from it.
"""

import logging
import threading
import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from priorchain.client import Client
from priorchain.model import matching
from priorchain.model.portable import PortableBank
from priorchain_ledger import PriorchainError, Reason, Rejected

log = logging.getLogger(__name__)

_FOLLOW_SECONDS = 1.0
_attached: "WeakKeyDictionary[torch.nn.Module, Attachment]" = WeakKeyDictionary()


class ModelMismatchWarning(UserWarning):
    """The model has the schema's shape but other weights: it is quantised or fine-tuned."""


def attach(
    model: Any,
    source: Client | PortableBank | str | Path,
    schema: str | None = None,
    *,
    round: int | None = None,
    strength: float | None = None,
    follow: bool = False,
    tokenizer: Any = None,
) -> "Attachment":
    """Add a bank from a node, or from an exported file, in place of any that the model has.

    It stays at one round, by default the latest, unless told to `follow` the node. `strength`
    replaces the file's, or 1. Pass the `tokenizer` to have it checked against the schema.
    """
    if isinstance(source, Client) != (schema is not None):
        raise _misused("name a schema with a Client, and only with a Client")
    if follow and round is not None:
        raise _misused("either pin a round or follow new ones")
    if isinstance(source, Client) and schema is not None:
        bank = PortableBank.fetch(source, schema, round)
    elif follow or round is not None:
        raise _misused("an exported bank holds one round: `round` and `follow` need a Client")
    else:
        bank = source if isinstance(source, PortableBank) else PortableBank.load(str(source))
    if strength is not None:
        bank = replace(bank, strength=strength)
    check_can_serve(model, bank, tokenizer)
    detach(model)
    attachment = _attached[model.get_output_embeddings()] = Attachment(model, bank)
    if follow and isinstance(source, Client):
        attachment._follow(source)
    return attachment


def detach(model: Any) -> None:
    """Remove the model's bank, if it has one. Its logits are then exactly what they were."""
    if attachment := _attached.pop(model.get_output_embeddings(), None):
        attachment.detach()


def check_can_serve(model: Any, bank: PortableBank, tokenizer: Any = None) -> None:
    """Refuse another kind of model, and warn of another copy of the same."""
    name = model.config.name_or_path or "the model"
    if tokenizer is not None:
        matching.check_tokenizer(name, matching.tokenizer_fingerprint(tokenizer), bank.schema)
    matching.check_shape(name, model.get_output_embeddings(), bank.schema, bank.basis)
    try:
        matching.check_weights(name, matching.weights_fingerprint(model), bank.schema)
    except Rejected as different:
        advice = "the bank may gain less on a quantised or fine-tuned copy: see `priorchain eval`"
        warnings.warn(f"{different}; {advice}", ModelMismatchWarning, stacklevel=3)


@torch.no_grad()
def rescales_logits(model: Any) -> bool:
    """Whether it scales or caps what its output layer gives, as Cohere's and Gemma 2 do."""
    seen: list[Tensor] = []
    with model.get_output_embeddings().register_forward_hook(
        lambda _, inputs, output: seen.append(output.clone())
    ):
        logits = model(input_ids=torch.tensor([[1, 2]], device=model.device)).logits
    return not torch.equal(logits.float(), seen[0].float().to(logits.device))


class Attachment:
    """A bank on a model. As a context manager, it detaches on exit."""

    def __init__(self, model: Any, bank: PortableBank) -> None:
        self._undo, self._hidden = ExitStack(), threading.local()
        self._device = model.device
        self._use(bank)
        head = model.get_output_embeddings()
        if rescales_logits(model):
            # The bank was fitted to the final logits. PEFT generates with the inner model.
            inner = model.get_base_model() if hasattr(model, "get_base_model") else model
            self._undo.enter_context(head.register_forward_pre_hook(self._keep_hidden))
            for module in {model, inner}:
                self._undo.enter_context(module.register_forward_hook(self._after_model))
        else:
            # Here the model's own `loss` includes the bank too.
            self._undo.enter_context(head.register_forward_hook(self._after_head))

    @property
    def round(self) -> int:
        return self.bank.round

    def detach(self) -> None:
        self._undo.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()

    def _use(self, bank: PortableBank) -> None:
        moved = bank.nats.any(dim=0)  # most candidates never move
        tokens = torch.tensor(bank.schema.candidates)[moved]
        tensors = (*bank.basis.affine(), bank.nats[:, moved], tokens)
        # One assignment, so that a forward pass on another thread sees one round or the other.
        self._tensors = tuple(tensor.to(self._device) for tensor in tensors)
        self.bank = bank

    def _add(self, hidden: Tensor, logits: Tensor) -> Tensor:
        down, offset, nats, tokens = (tensor.to(logits.device) for tensor in self._tensors)
        shift = torch.nn.functional.linear(hidden.to(down), down, offset) @ nats
        return logits.index_add(-1, tokens, shift.to(logits.dtype))

    def _after_head(self, _: Any, inputs: tuple[Tensor, ...], logits: Tensor) -> Tensor:
        return self._add(inputs[0], logits)

    def _keep_hidden(self, _: Any, inputs: tuple[Tensor, ...]) -> None:
        self._hidden.state = inputs[0]

    def _after_model(self, _: Any, inputs: Any, output: Any) -> None:
        if (hidden := vars(self._hidden).pop("state", None)) is not None:
            output.logits = self._add(hidden, output.logits)

    def _follow(self, client: Client) -> None:
        stop, name = threading.Event(), self.bank.schema.name

        def follow() -> None:
            while not stop.wait(_FOLLOW_SECONDS):
                try:
                    if (latest := client.closed_rounds(name)) > self.round:
                        self._use(replace(self.bank, bank=client.bank(name, latest), round=latest))
                except PriorchainError as error:
                    log.warning("keeping round %d of %s: %s", self.round, name, error)

        follower = threading.Thread(target=follow, name=f"follow {name}", daemon=True)
        follower.start()
        self._undo.callback(follower.join)
        self._undo.callback(stop.set)


def _misused(cause: str) -> Rejected:
    return Rejected(Reason.BAD_ARGUMENT, f"cannot attach a bank: {cause}")
