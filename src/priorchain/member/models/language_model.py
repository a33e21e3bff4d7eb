"""A causal language model from Hugging Face, and the one pass that it makes over a text."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from priorchain.member.corpus import Chat, Corpus, Record, Tally, excerpts
from priorchain.member.corpus.records import plain_text
from priorchain.member.corpus.text_files import OnBytes
from priorchain.member.models import chat_template, matching, settings, stored_weights
from priorchain.member.models.checkpoint import Checkpoint, check_causal
from priorchain.member.models.hooks import device_of
from priorchain.member.models.model import Model
from priorchain.member.models.options import Precision
from priorchain.member.models.placement import Placement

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


class LanguageModel(Model):
    def __init__(
        self,
        model_id: str,
        device: str = "cpu",
        revision: str | None = None,
        precision: Precision | None = None,
    ) -> None:
        self.id, self.placement = model_id, Placement.of(device, precision)
        self._checkpoint = Checkpoint.find(model_id, revision)
        self.commit = self._checkpoint.commit
        self.network: Any = self._checkpoint.network(self.placement)
        self.device: torch.device = device_of(self.network.get_input_embeddings())
        check_causal(model_id, self.network)
        self.tokenizer: Any = self._checkpoint.tokenizer()
        self.start = _start(self.tokenizer)
        self.passage_start = self.start  # what `read` puts before each passage

    @property
    def head(self) -> Any:
        return self.network.get_output_embeddings()

    @cached_property
    def fingerprint(self) -> bytes:
        """Of the weights as they are stored, so it is the same in every precision and place."""
        folder, network = self._checkpoint.folder, self.network
        is_offloaded = any(weights.is_meta for weights in network.parameters())
        if not (
            self.placement.is_quantised
            or is_offloaded
            or stored_weights.is_rounded(folder, network)
        ):
            return matching.weights_fingerprint(network)
        if places := stored_weights.places_of(folder, network):
            return matching.fingerprint_of(stored_weights.each(places))
        return matching.weights_fingerprint(self._checkpoint.network(Placement.of("cpu")))

    @cached_property
    def settings(self) -> dict[str, str]:
        config = copy.copy(self.network.config)
        if self.placement.is_quantised:  # which is this member's choice, and not the model's
            del config.quantization_config
        return settings.of(config, self.tokenizer, self.start)

    def file(self, name: str) -> Path | None:
        """One of the base model's own."""
        return self._checkpoint.file(name)

    @property
    def reads_bos(self) -> bool:
        return self.passage_start == self.start

    def read_without_bos(self) -> None:
        self.passage_start = []

    @cached_property
    def added_tokens(self) -> tuple[str, ...]:
        return tuple(self.tokenizer.get_added_vocab())

    def tokenize(self, text: str) -> list[int]:
        tokens: list[int] = self.tokenizer(text, add_special_tokens=False)["input_ids"]
        return tokens

    def sample(
        self, corpus: Corpus, max_tokens: int, on_bytes: OnBytes | None = None
    ) -> list[Passage]:
        documents = (self._text(record, corpus.tally) for record in corpus.records(on_bytes))
        if not (passages := self.passages(documents, max_tokens)):
            raise corpus.nothing_found("text of two tokens or more")
        return passages

    def _text(self, record: Record, tally: Tally) -> Iterable[str]:
        if isinstance(record, Chat) and self.tokenizer.chat_template:
            chat_template.check_complete(self.tokenizer, record, tally.dropped)
            return [chat_template.render(self.tokenizer, record)]
        return plain_text(record)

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

    def logits(self, hidden: Tensor) -> Tensor:
        """hidden[tokens, hidden] through the output layer, and any scale or cap that follows it."""
        states = hidden[None].to(self.head.weight)
        with self.head.register_forward_pre_hook(lambda *_: states):
            return self._run(torch.zeros(1, dtype=torch.long, device=self.device))

    def _forward(self, passage: Passage) -> Pass:
        start = self.passage_start
        added = [] if list(passage.tokens[: len(start)]) == start else start
        tokens, own = torch.tensor([*added, *passage.tokens], device=self.device), len(added)
        # What the output layer takes in is the final hidden state, whatever the architecture.
        seen: list[Tensor] = []
        with self.head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            logits = self._run(tokens[:-1])
        return Pass(seen[0][0, own:].float(), logits[own:], tokens[own + 1 :], passage.document)

    def _run(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.network(input_ids=tokens[None], use_cache=False).logits
        return logits[0].float()


def _start(tokenizer: Any) -> list[int]:
    """What the tokenizer puts before a text in service: BOS for Gemma and Llama, or nothing."""
    probe = tokenizer("a", return_special_tokens_mask=True)
    added = takewhile(bool, probe["special_tokens_mask"])
    return [token for token, _ in zip(probe["input_ids"], added, strict=False)]


def split(tokens: Sequence[int], document: int) -> list[Passage]:
    """Passages that fit the context. A lone token predicts nothing, and is left out."""
    starts = range(0, len(tokens) - 1, CONTEXT)
    return [Passage(tokens[at : at + CONTEXT], document) for at in starts]
