"""priorchain preview"""

from collections import deque
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any

import typer

from priorchain.cli import texts
from priorchain.cli.command import Env, command
from priorchain.cli.output import Report, progress, table
from priorchain.member.corpus import Chat, Corpus, Pair, Record, Text
from priorchain.member.corpus.tally import NOTHING_TO_LEARN

if TYPE_CHECKING:
    from priorchain.member.batches.examples import Example
    from priorchain.member.models.language_model import LanguageModel

commands = typer.Typer()

_SHOWN = 1_000  # characters of a plain text
_MOST_FILES = 20

Spans = list[tuple[str, bool]]  # an example's text in parts, each with whether it is learned


@command(commands, talks_to_node=False)
def preview(
    env: Env,
    text: texts.Text,
    text_options: texts.TextOptions,
    hardware: texts.Hardware,
    model: Annotated[
        str | None, typer.Option(help="Use this model's chat template and tokenizer.")
    ] = None,
    context: Annotated[
        int,
        typer.Option(min=8, max=2**20, help="The most tokens in an example, if the model allows."),
    ] = 2_048,
    examples: Annotated[int, typer.Option(min=0, max=1_000, help="How many to show.")] = 5,
) -> Report:
    """Show what would be read from your text, and what would not. Nothing is published."""
    corpus = text_options.find(text)
    loaded = hardware.load(model) if model else None
    if loaded:
        from priorchain.member.batches.stream import context_of

        context = context_of(loaded, context)
    shown: list[Spans] = []
    with progress("Scanning the text", corpus.size, quiet=True) as advance:
        for record in corpus.records(advance):
            if isinstance(record, Text):
                record = _opening(record, _SHOWN)
            if loaded is None:
                shown += _as_written(record, corpus)[: examples - len(shown)]
            else:
                shown += _as_tokens(loaded, record, context, corpus, len(shown) < examples)
    document = texts.report(corpus, warn=False) | {
        "files": [{"file": str(f), "documents": n} for f, n in corpus.tally.read.items()],
        "examples": [
            {
                "text": "".join(part for part, _ in spans),
                "learned": "".join(part for part, is_learned in spans if is_learned),
            }
            for spans in shown
        ],
    }
    return Report(document, _describe(document, shown, context))


def _opening(text: Text, size: int) -> Text:
    """The rest is decoded too, so that a fault in it shows here, and not first in an agent."""
    pieces = text.pieces(size)
    first = next(pieces, Text(()))
    deque(pieces, maxlen=0)
    return first


def _as_written(record: Record, corpus: Corpus) -> list[Spans]:
    match record:
        case Text():
            return [[("".join(record.chunks), True)]]
        case Pair():
            return [[(record.prompt, False), (record.completion, True)]]
        case Chat():
            if not record.answers:
                corpus.tally.dropped[NOTHING_TO_LEARN] += 1
            return [record.spans()]


def _as_tokens(
    model: "LanguageModel", record: Record, context: int, corpus: Corpus, is_shown: bool
) -> list[Spans]:
    """Its first example, if that is shown. All are made, to count what they lose."""
    from priorchain.member.batches.examples import examples

    if isinstance(record, Text) and not is_shown:
        return []  # plain text loses nothing
    found = list(examples(model, record, context, corpus.tally))
    return [_spans(model, example) for example in found[:1] if is_shown]


def _spans(model: "LanguageModel", example: "Example") -> Spans:
    """By what each run of tokens adds to the text: alone, a run may lose its first space."""
    spans, end, before = [], 0, ""
    for is_learned, run in groupby(example.learned):
        end += len(list(run))
        text = model.tokenizer.decode(example.tokens[:end], clean_up_tokenization_spaces=False)
        text = text if end == len(example.tokens) else text.rstrip("\ufffd")  # half a character
        spans.append((text[len(before) :], is_learned))
        before = text
    return spans


def _describe(found: dict[str, Any], shown: list[Spans], context: int) -> str:
    files = table(found["files"][:_MOST_FILES])
    if (more := len(found["files"]) - _MOST_FILES) > 0:
        files += f"\nand {more} more files, which --json lists"
    blocks = [f"Documents: {found['documents']}", *([files] if found["files"] else [])]
    blocks += [f"{k.title()}:\n{table(found[k])}" for k in ("skipped", "dropped") if found[k]]
    if found["cut_short"]:
        blocks.append(f"Cut short to fit {context} tokens: {found['cut_short']}")
    if shown:
        blocks.append("An adapter learns what is in ⟦brackets⟧. A logit schema learns all of it.")
    for number, spans in enumerate(shown, start=1):
        marked = "".join(f"⟦{part}⟧" if is_learned else part for part, is_learned in spans)
        lines = (f"  | {line}" for line in marked.split("\n"))  # so none can pass for our own
        blocks.append("\n".join([f"Example {number}:", *lines]))
    return "\n\n".join(blocks)
