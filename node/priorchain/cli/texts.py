"""The options and steps of every command that has a model read the user's text."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from priorchain.cli.output import progress
from priorchain.model.corpus import Corpus

if TYPE_CHECKING:
    from priorchain.model.language_model import LanguageModel, Passage
    from priorchain.model.logits.fitting import Background
    from priorchain.model.logits.reader import Reader
    from priorchain.model.logits.reading import Reading

log = logging.getLogger(__name__)

DEFAULT_MAX_TOKENS = 10_000
TEXT_HELP = "A file, a folder or a quoted glob. May be repeated."

Text = Annotated[list[Path], typer.Option(help=TEXT_HELP)]
Encoding = Annotated[str, typer.Option(help="Of the text, such as cp1252 or utf-16.")]
Field = Annotated[str, typer.Option(help="The key or column with the text, in JSON Lines and CSV.")]
MaxTokens = Annotated[int, typer.Option(min=2, help="How much of the text to read and keep.")]
Model = Annotated[
    str | None, typer.Option(help="A Hugging Face id or a folder; by default the schema's model.")
]
Device = Annotated[str, typer.Option(help="Where the model runs, such as cuda, cuda:1 or mps.")]


def load_model(model_id: str, device: str) -> "LanguageModel":
    log.info("Loading %r", model_id)
    from priorchain.model.language_model import LanguageModel

    return LanguageModel(model_id, device)


def sample(model: "LanguageModel", corpus: Corpus, max_tokens: int) -> "list[Passage]":
    with progress("Scanning the text", corpus.size) as advance:
        passages = model.sample(corpus, max_tokens, advance)
    if (tokens := sum(map(len, passages))) >= max_tokens - 1:
        log.info("Using %d tokens from all over the text: --max-tokens reads more", tokens)
    return passages


def read(reader: "Reader", passages: "list[Passage]") -> "Reading":
    tokens = sum(map(len, passages))
    with progress(f"Reading {tokens} tokens", tokens) as advance:
        return reader.read(passages, advance)


def background(reader: "Reader") -> "Background":
    with progress("Reading the schema's general text", reader.basis.general.numel()) as advance:
        return reader.background(advance)
