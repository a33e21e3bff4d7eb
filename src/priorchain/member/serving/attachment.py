"""Putting a bank on a transformers model, with hooks that leave its weights alone."""

import logging
import sys
import threading
import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import torch

from priorchain.client import Client
from priorchain.client.anchors import Anchors
from priorchain.disk.home import expanded, home_folder
from priorchain.member.models import matching
from priorchain.member.serving.carried import bank_in
from priorchain.member.serving.portable import PortableBank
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
    home: str | Path | None = None,
) -> "Attachment":
    """Add a bank from a node, or from an exported file, in place of any that the model has.

    It stays at one round, by default the latest, unless told to `follow` the node. `strength`
    replaces the file's, or 1. Pass the `tokenizer` to have it checked against the schema. A bank
    from a node is verified, if the client has a `trust` or the `home` has a genesis or a header.
    """
    if isinstance(source, Client) != (schema is not None):
        raise _misused("name a schema with a Client, and only with a Client")
    if follow and round is not None:
        raise _misused("either pin a round or follow new ones")
    anchors = Anchors(home_folder(home))
    if isinstance(source, Client) and schema is not None:
        bank = PortableBank.fetch(source, schema, round, anchors)
    elif follow or round is not None:
        raise _misused("an exported bank holds one round: `round` and `follow` need a Client")
    else:
        bank = source if isinstance(source, PortableBank) else bank_in(expanded(str(source)))
    if strength is not None:
        bank = replace(bank, strength=strength)
    bank.require_recovered()
    check_can_serve(model, bank, tokenizer)
    detach(model)
    attachment = _attached[model.get_output_embeddings()] = Attachment(
        model, bank, will_change=follow
    )
    if follow and isinstance(source, Client):
        attachment._follow(source, anchors)
    return attachment


def detach(model: Any) -> None:
    """Remove the model's bank, if it has one. Its logits are then exactly what they were."""
    if attachment := _attached.pop(model.get_output_embeddings(), None):
        attachment.detach()


def check_can_serve(model: Any, bank: PortableBank, tokenizer: Any = None) -> None:
    """Refuse another kind of model, and warn of another copy of the same."""
    kind = bank.language_kind
    name = model.config.name_or_path or "the model"
    if tokenizer is not None:
        matching.check_tokenizer(name, matching.tokenizer_fingerprint(tokenizer), bank.schema)
    kind.check_fits(model)
    try:
        matching.check_weights(name, matching.weights_fingerprint(model), bank.schema)
    except Rejected as different:
        advice = "the bank may gain less on a quantised or fine-tuned copy: see `priorchain eval`"
        warnings.warn(f"{different}; {advice}", ModelMismatchWarning, stacklevel=3)


class Attachment:
    """A bank on a model. As a context manager, it detaches on exit."""

    def __init__(self, model: Any, bank: PortableBank, *, will_change: bool = False) -> None:
        self.bank, self._undo = bank, ExitStack()
        self._undo.callback(_forget_compiled_code)
        self._hooks = bank.language_kind.attach(model, bank.nats, will_change=will_change)
        self._undo.enter_context(self._hooks)
        _forget_compiled_code()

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
        self._hooks.use(bank.nats)
        self.bank = bank

    def _follow(self, client: Client, anchors: Anchors) -> None:
        stop, name = threading.Event(), self.bank.schema.name

        def follow() -> None:
            passed_over = 0
            while not stop.wait(_FOLLOW_SECONDS):
                try:
                    if (latest := client.closed_rounds(name)) > max(self.round, passed_over):
                        later = replace(self.bank, bank=client.bank(name, latest), round=latest)
                        later = later.as_recovered_in(client)
                        passed_over = latest if later.rounds_to_recover else 0
                        later.require_recovered()
                        self._use(later.proven_by(client, None if client.trust else anchors))
                except PriorchainError as error:
                    log.warning("keeping round %d of %s: %s", self.round, name, error)

        follower = threading.Thread(target=follow, name=f"follow {name}", daemon=True)
        follower.start()
        self._undo.callback(follower.join)
        self._undo.callback(stop.set)


def _forget_compiled_code() -> None:
    """What torch.compile has made does not notice that hooks came or went."""
    if "torch._dynamo" in sys.modules:
        torch.compiler.reset()


def _misused(cause: str) -> Rejected:
    return Rejected(Reason.BAD_ARGUMENT, f"cannot attach a bank: {cause}")
