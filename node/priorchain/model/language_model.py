"""A causal language model from Hugging Face, and the one pass that it makes over a text."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.utils.hub import cached_file

from priorchain.corpus import Chat, Corpus, Record, excerpts
from priorchain.corpus.records import plain_text
from priorchain.corpus.text_files import OnBytes
from priorchain.model import chat_template, matching
from priorchain.priors import Schema
from priorchain_ledger import Reason, Rejected

CONTEXT = 256  # tokens that the model reads at a time

OnTokens = Callable[[int], None]


@dataclass(frozen=True)
class Passage:
    tokens: Sequence[int]
    document: int  # the same for all passages of one document

    def __len__(self) -> int:
        return len(self.tokens)


@dataclass(frozen=True)
class Pass:
    """The model's view of a passage: each row predicts one token."""

    hidden: Tensor  # [tokens, hidden]
    logits: Tensor  # [tokens, vocabulary]
    targets: Tensor  # [tokens]
    document: int


class LanguageModel:
    def __init__(self, model_id: str, device: str = "cpu", revision: str | None = None) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.id, self.device = model_id, _device(device)
        # On a CPU, bfloat16 is several times slower.
        dtype = torch.float32 if self.device.type == "cpu" else "auto"
        try:
            self.commit = _commit(model_id, revision)
            # A schema names the model, and its author is a stranger: run none of the model's code.
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
                model_id, revision=self.commit, trust_remote_code=False
            )
            self.network: Any = transformers.AutoModelForCausalLM.from_pretrained(
                model_id,
                revision=self.commit,
                dtype=dtype,
                trust_remote_code=False,
                weights_only=True,
                use_kernels=False,
                attn_implementation=None,  # or its config could name a kernel on the Hub
            )
        except pickle.UnpicklingError as error:
            cause = f"the pickle of model {model_id} is damaged, or holds more than tensors"
            raise Rejected(Reason.BAD_FILE, cause) from error
        except (OSError, ValueError, ImportError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise Rejected(Reason.NOT_FOUND, f"cannot load model {model_id}: {cause}") from error
        self.network.to(self.device).eval().requires_grad_(False)
        self.start = _start(self.tokenizer)

    @property
    def head(self) -> Any:
        return self.network.get_output_embeddings()

    @cached_property
    def fingerprint(self) -> bytes:
        return matching.weights_fingerprint(self.network)

    @cached_property
    def tokenizer_fingerprint(self) -> bytes:
        return matching.tokenizer_fingerprint(self.tokenizer)

    @cached_property
    def added_tokens(self) -> tuple[str, ...]:
        return tuple(self.tokenizer.get_added_vocab())

    def check_matches(self, schema: Schema) -> None:
        """Those who fit or score need the very same model, or their votes mean different things."""
        matching.check_tokenizer(self.id, self.tokenizer_fingerprint, schema)
        matching.check_weights(self.id, self.fingerprint, schema)

    def tokenize(self, text: str) -> list[int]:
        tokens: list[int] = self.tokenizer(text, add_special_tokens=False)["input_ids"]
        return tokens

    def _text(self, record: Record) -> Iterable[str]:
        if isinstance(record, Chat) and self.tokenizer.chat_template:
            return [chat_template.render(self.tokenizer, record)]
        return plain_text(record)

    def sample(
        self, corpus: Corpus, max_tokens: int, on_bytes: OnBytes | None = None
    ) -> list[Passage]:
        passages = self.passages(map(self._text, corpus.records(on_bytes)), max_tokens)
        if not passages:
            where = ", ".join(map(str, corpus.files[:3])) or "the folders given"
            raise Rejected(Reason.BAD_FILE, f"there is no text of two tokens or more in {where}")
        return passages

    def passages(self, documents: Iterable[Iterable[str]], max_tokens: int) -> list[Passage]:
        """A fair sample of at most `max_tokens`. Documents are numbered in the order chosen."""
        chosen: list[Passage] = []
        numbers: dict[int, int] = {}
        for excerpt in excerpts.choose(documents, max_tokens // 2):
            if max_tokens < 2:
                break
            number = numbers.setdefault(excerpt.document, len(numbers))
            parts = split(self.tokenize(excerpt.text)[:max_tokens], number)
            chosen += parts
            max_tokens -= sum(map(len, parts))
        return chosen

    def read(
        self, passages: Iterable[Passage], on_tokens: OnTokens | None = None
    ) -> Iterator[Pass]:
        for passage in passages:
            yield self._forward(passage)
            if on_tokens:
                on_tokens(len(passage))

    def _forward(self, passage: Passage) -> Pass:
        # What the output layer takes in is the final hidden state, whatever the architecture.
        seen: list[Tensor] = []
        tokens = torch.tensor(passage.tokens, device=self.device)
        with self.head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            logits = self.network(input_ids=tokens[None, :-1], use_cache=False).logits
        return Pass(seen[0][0].float(), logits[0].float(), tokens[1:], passage.document)


def _commit(model_id: str, revision: str | None) -> str | None:
    """Asked once, so that every file comes from the same commit. A folder has none."""
    if not Path(model_id).is_dir():
        config = cached_file(model_id, "config.json", revision=revision)
        if config is None:
            raise ValueError("it has no config.json")
        return Path(config).parent.name
    if revision is not None:
        raise Rejected(Reason.BAD_ARGUMENT, f"{model_id} is a folder, which has no revisions")
    return None


def _start(tokenizer: Any) -> list[int]:
    """What the tokenizer puts before a text in service: BOS for Gemma and Llama, or nothing."""
    probe = tokenizer("a", return_special_tokens_mask=True)
    added = takewhile(bool, probe["special_tokens_mask"])
    return [token for token, _ in zip(probe["input_ids"], added, strict=False)]


def _device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise Rejected(Reason.BAD_ARGUMENT, f"cannot use device {name!r}: {cause}") from error
    return torch.device(name)


def split(tokens: Sequence[int], document: int) -> list[Passage]:
    """Passages that fit the context. A lone token predicts nothing, and is left out."""
    starts = range(0, len(tokens) - 1, CONTEXT)
    return [Passage(tokens[at : at + CONTEXT], document) for at in starts]
