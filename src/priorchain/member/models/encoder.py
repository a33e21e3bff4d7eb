"""A sentence encoder, as sentence-transformers loads it: with its pooling and its prompt."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer

from priorchain.member.models import matching, settings
from priorchain.member.models.checkpoint import MODULES, NO_FETCHED_CODE, Checkpoint
from priorchain.member.models.model import Model
from priorchain.member.models.options import Precision
from priorchain.member.models.placement import checked_device
from priorchain_ledger import Reason, Rejected

log = logging.getLogger(__name__)

_BATCH_TOKENS = 2_048
# Far more text than fills the context is never tokenized.
_CHARACTERS_PER_TOKEN, _MOST_TOKENS = 32, 32_768


class Encoder(Model):
    def __init__(
        self,
        model_id: str,
        device: str = "cpu",
        revision: str | None = None,
        precision: Precision | None = None,
    ) -> None:
        if precision not in (None, Precision.FLOAT32):
            raise Rejected(Reason.BAD_ARGUMENT, "an encoder runs in float32: leave out --dtype")
        self.id, place = model_id, checked_device(device)
        checkpoint = _find(model_id, revision)
        self.commit = checkpoint.commit
        with checkpoint.naming_the_cause():
            self.network = SentenceTransformer(
                model_id,
                device=str(place),
                revision=self.commit,
                trust_remote_code=False,
                model_kwargs={"dtype": torch.float32, **NO_FETCHED_CODE},
            )
            self.network.eval().requires_grad_(False)
            self.network.truncate_dim = None  # it would cut an export's scores short
            self._choose_prompt()
            self.tokenizer = self.network.tokenizer
            self.dimensions: int = self.encode(["One text.", "And a longer one."]).shape[1]
        _check_all_loaded(checkpoint, self.network.transformers_model)

    @cached_property
    def fingerprint(self) -> bytes:
        named = self.network.named_parameters()
        used = (weight.data for name, weight in named if not _is_unused(name))
        return matching.fingerprint_of(map(matching.in_parts, used))

    @cached_property
    def settings(self) -> dict[str, str]:
        modules = {
            f"{number}_{type(module).__name__}": module.get_config_dict()
            for number, module in enumerate(self.network)
        }
        own = {"prompt": self.prompt, "max_seq_length": self.context, "modules": modules}
        inner = self.network.transformers_model
        return settings.hashed(own) | (
            settings.of(inner.config, self.tokenizer, []) if inner else {}
        )

    @property
    def prompt(self) -> str:
        """What is put before each text."""
        return str(self.network.prompts.get(self.network.default_prompt_name) or "")

    @property
    def context(self) -> int:
        """The tokens of a text that are read."""
        return int(min(self.network.max_seq_length or _MOST_TOKENS, _MOST_TOKENS))

    def shortened(self, text: str) -> str:
        return text[: _CHARACTERS_PER_TOKEN * self.context]

    @torch.inference_mode()
    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """[texts, dimensions], for one text or more. Give it a few thousand at a time."""
        texts = [self.shortened(text) for text in texts]
        batches = list(self._batches(texts))
        encoded = [
            self.network.encode(
                [texts[at] for at in batch], batch_size=len(batch), show_progress_bar=False
            )
            for batch in batches
        ]
        in_order: NDArray[np.float32] = np.concatenate(encoded)[np.concatenate(batches).argsort()]
        return in_order

    def _batches(self, texts: list[str]) -> Iterator[list[int]]:
        """Of texts with about as many tokens. The library goes by characters, and pads more."""
        lengths = [len(text) // 4 + 1 for text in texts]
        if self.network.transformers_model:
            tokens = self.tokenizer(texts, truncation=True, max_length=self.context)["input_ids"]
            lengths = [len(one) for one in tokens]
        batch: list[int] = []
        for at in sorted(range(len(texts)), key=lengths.__getitem__):
            if batch and (len(batch) + 1) * lengths[at] > _BATCH_TOKENS:
                yield batch
                batch = []
            batch.append(at)
        yield batch

    def _choose_prompt(self) -> None:
        """Some encoders have one for each task. Otherwise it is their default."""
        for name in self.network.prompts:
            if name.casefold() == "classification":
                self.network.default_prompt_name = name


def _find(model_id: str, revision: str | None) -> Checkpoint:
    try:
        checkpoint = Checkpoint.find(model_id, revision, MODULES)
    except Rejected:
        checkpoint = Checkpoint.find(model_id, revision)
    if not (checkpoint.folder / MODULES).exists():
        cause = f"it has no {MODULES}, so it is not a sentence-transformers encoder"
        raise Rejected(Reason.BAD_FILE, f"cannot load model {model_id}: {cause}")
    return checkpoint


def _check_all_loaded(checkpoint: Checkpoint, inner: Any) -> None:
    """sentence-transformers does not say which weights were missing, so transformers is asked."""
    if inner is None or not (checkpoint.folder / "config.json").exists():
        return
    with checkpoint.naming_the_cause():
        again, loading = type(inner).from_pretrained(
            checkpoint.folder, config=inner.config, output_loading_info=True, **NO_FETCHED_CODE
        )
    missing = [name for name in loading["missing_keys"] if not _is_unused(name)]
    checkpoint.check_all_loaded(again, loading | {"missing_keys": missing, "unexpected_keys": []})


def _is_unused(name: str) -> bool:
    """BERT's own pooler is often left out of the files, and is then random."""
    return "pooler" in name.split(".")
