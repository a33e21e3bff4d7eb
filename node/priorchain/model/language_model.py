"""A causal language model from Hugging Face, and the one pass that it makes over a text."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import transformers
from torch import Tensor

from priorchain.priors import Schema
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import digest

CONTEXT = 256  # tokens that the model reads at a time

Passage = Sequence[int]
OnTokens = Callable[[int], None]


@dataclass(frozen=True)
class Pass:
    """The model's view of a passage: each row predicts one token."""

    hidden: Tensor  # [tokens, hidden]
    logits: Tensor  # [tokens, vocabulary]
    targets: Tensor  # [tokens]


class LanguageModel:
    def __init__(self, model_id: str) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.id = model_id
        try:
            # A schema names the model, and its author is a stranger: run none of the model's code.
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
                model_id, trust_remote_code=False
            )
            # On a CPU, bfloat16 is several times slower.
            self.network: Any = transformers.AutoModelForCausalLM.from_pretrained(
                model_id, dtype=torch.float32, trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise Rejected(Reason.NOT_FOUND, f"cannot load model {model_id}: {cause}") from error
        self.network.eval().requires_grad_(False)
        self.head: torch.nn.Module = self.network.get_output_embeddings()

    @cached_property
    def fingerprint(self) -> bytes:
        """Of the weights alone, since their names and order change between library versions."""
        tensors = (p.detach().contiguous().numpy() for p in self.network.parameters())
        return digest("model/1", *sorted(hashlib.sha256(tensor).digest() for tensor in tensors))

    @cached_property
    def tokenizer_fingerprint(self) -> bytes:
        entries = sorted((index, token) for token, index in self.tokenizer.get_vocab().items())
        return digest("tokenizer/1", *(part for entry in entries for part in entry))

    def check_matches(self, schema: Schema) -> None:
        for what, mine, wanted in [
            ("tokenizer", self.tokenizer_fingerprint, schema.tokenizer_fingerprint),
            ("weights", self.fingerprint, schema.model_fingerprint),
        ]:
            if mine != wanted:
                raise Rejected(
                    Reason.MODEL_MISMATCH,
                    f"{self.id} does not have the {what} that schema {schema.name} was made "
                    f"with: its fingerprint is {mine.hex():.16}, not {wanted.hex():.16}",
                )

    def tokenize(self, text: str) -> list[int]:
        tokens: list[int] = self.tokenizer(text, add_special_tokens=False)["input_ids"]
        return tokens

    def passages(self, documents: Iterable[str], max_tokens: int) -> list[Passage]:
        """Cut documents to fit the context. Within the budget, each gives a passage in turn."""
        # No token is this long, and it spares tokenizing all of a huge file.
        cut = [split(self.tokenize(text[: 64 * max_tokens])[:max_tokens]) for text in documents]
        ranked = sorted(
            (turn, index) for index, parts in enumerate(cut) for turn in range(len(parts))
        )
        chosen: list[Passage] = []
        for turn, index in ranked:
            if max_tokens < 2:
                break
            chosen.append(cut[index][turn][:max_tokens])
            max_tokens -= len(chosen[-1])
        return chosen

    def read(
        self, passages: Iterable[Passage], on_tokens: OnTokens | None = None
    ) -> Iterator[Pass]:
        for passage in passages:
            yield self._forward(torch.tensor(passage))
            if on_tokens:
                on_tokens(len(passage))

    def _forward(self, tokens: Tensor) -> Pass:
        # What the output layer takes in is the final hidden state, whatever the architecture.
        seen: list[Tensor] = []
        with self.head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            logits = self.network(input_ids=tokens[None, :-1], use_cache=False).logits
        return Pass(seen[0][0], logits[0], tokens[1:])


def split(tokens: Sequence[int]) -> list[Passage]:
    """Passages that fit the context. A lone token predicts nothing, and is left out."""
    return [tokens[at : at + CONTEXT] for at in range(0, len(tokens) - 1, CONTEXT)]
