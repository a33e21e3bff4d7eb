"""The options and steps of every command that has a model read the user's text."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from priorchain.cli.command import Options
from priorchain.member.corpus import Corpus
from priorchain.member.corpus.layouts import LayoutName
from priorchain.priors import Schema

if TYPE_CHECKING:
    from priorchain.member.models.language_model import LanguageModel

log = logging.getLogger(__name__)

DEFAULT_MAX_TOKENS = 10_000
TEXT_HELP = "A file, a folder or a quoted glob. May be repeated."
_MOST_WARNINGS = 10

Text = Annotated[list[Path], typer.Option(help=TEXT_HELP)]
MaxTokens = Annotated[int, typer.Option(min=2, help="How much of the text to read and keep.")]


def _option(panel: str, help: str, **settings: Any) -> Any:
    return typer.Option(help=help, rich_help_panel=panel, **settings)


@dataclass(frozen=True, kw_only=True)
class TextOptions(Options):
    encoding: Annotated[
        str, _option("Text", "Of files with no byte-order mark, such as cp1252.")
    ] = "utf-8"
    layout: Annotated[
        LayoutName | None, _option("Text", "For rows that fit several; by default the first.")
    ] = None
    field: Annotated[str | None, _option("Text", "Read only this key or column.")] = None
    question_field: Annotated[
        str | None, _option("Text", "The key or column with the user's question.")
    ] = None
    answer_field: Annotated[str | None, _option("Text", "The one with the answer to learn.")] = None

    def find(self, paths: Iterable[Path], unit_field: str | None = None) -> Corpus:
        return Corpus.find(paths, **vars(self), unit_field=unit_field)


@dataclass(frozen=True, kw_only=True)
class Hardware(Options):
    device: Annotated[str, _option("Model", "Where it runs, such as cuda, cuda:1 or mps.")] = "cpu"
    threads: Annotated[
        int | None, _option("Model", "CPU threads; by default, one for each core.", min=1, max=1024)
    ] = None

    def load(self, model_id: str, revision: str | None = None) -> "LanguageModel":
        log.info("Loading %r", model_id)
        import torch

        from priorchain.member.models.language_model import LanguageModel

        if self.threads:
            torch.set_num_threads(self.threads)
        return LanguageModel(model_id, self.device, revision)


@dataclass(frozen=True, kw_only=True)
class ModelOptions(Hardware):
    model: Annotated[
        str | None, _option("Model", "A Hugging Face id or a folder; by default the schema's.")
    ] = None

    def load_for(self, schema: Schema, basis: bytes, *, strict: bool) -> "LanguageModel":
        from priorchain.member.models import pinning

        return pinning.load_for(schema, basis, self.model, self.load, strict=strict)


@dataclass(frozen=True, kw_only=True)
class NewModelOptions(Hardware):
    model: Annotated[str, _option("Model", "A Hugging Face model id, or a folder.")]
    revision: Annotated[
        str | None,
        _option("Model", "The commit, tag or branch to record; by default main.", metavar="COMMIT"),
    ] = None

    def load_to_pin(self) -> "LanguageModel":
        model = self.load(self.model, self.revision)
        if model.commit is None:
            advice = "every member will need a copy of it, and must name that with --model"
            log.warning("warning: %s is a folder on this machine: %s", self.model, advice)
        return model


def report(*corpora: Corpus, warn: bool = True) -> dict[str, Any]:
    """Warn of all that was left out, and return it for --json. Call it once the text is read."""
    tallies = [corpus.tally for corpus in corpora]
    skipped = {file: cause for tally in tallies for file, cause in tally.skipped.items()}
    dropped = sum((tally.dropped for tally in tallies), Counter[str]())
    cut_short = sum(tally.cut_short for tally in tallies)
    if warn:
        _warn(skipped, dropped, cut_short)
    return {
        "documents": sum(tally.documents for tally in tallies),
        "skipped": [{"file": str(file), "cause": cause} for file, cause in skipped.items()],
        "dropped": [{"cause": cause, "count": count} for cause, count in dropped.items()],
        "cut_short": cut_short,
    }


def _warn(skipped: dict[Path, str], dropped: Counter[str], cut_short: int) -> None:
    for file, cause in islice(skipped.items(), _MOST_WARNINGS):
        log.warning("warning: skipped %s: %s", file, cause)
    if (more := len(skipped) - _MOST_WARNINGS) > 0:
        log.warning("warning: skipped %d more: `priorchain preview` lists them all", more)
    for cause, count in dropped.items():
        log.warning("warning: dropped %s: %d", cause, count)
    if cut_short:
        log.warning("warning: records cut short to fit the context: %d", cut_short)
