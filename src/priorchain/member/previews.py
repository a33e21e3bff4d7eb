"""What would be read from some records, and what would not. It needs no node."""

from collections import deque
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any

from priorchain.member import kinds
from priorchain.member.corpus import Chat, Corpus, Labelled, Pair, Record, Tally, Text
from priorchain.member.corpus.corpus import Purpose
from priorchain.member.corpus.options import TextOptions
from priorchain.member.corpus.sources import Records
from priorchain.member.corpus.tally import NOTHING_TO_LEARN
from priorchain.member.models.options import Hardware, ModelId
from priorchain.member.options import option
from priorchain.member.privacy.counting import Hashed, UnitCounter
from priorchain.member.progress import Progress, logged

if TYPE_CHECKING:
    from priorchain.member.batches.examples import Example
    from priorchain.member.models.language_model import LanguageModel

_SHOWN = 1_000  # characters of a plain text

Spans = list[tuple[str, bool]]  # an example's text in parts, each with whether it is learned


class PreviewOptions(TextOptions, Hardware):
    model: ModelId | None = option("Use this model's chat template and tokenizer.", typed_as=str)
    context: int = option(
        "The most tokens in an example, if the model allows.", 2_048, ge=8, le=2**20
    )
    privacy_unit: str | None = option(
        "Count all the records that share this key's value as one.", metavar="FIELD", min_length=1
    )
    kind: str | None = option(
        "Read the records as a schema of this kind would; by default not as a classifier.",
        metavar="|".join(info.name for info in kinds.KINDS),
    )
    examples: int = option("How many to show.", 5, ge=0, le=1_000)


@dataclass(frozen=True)
class ShownExample:
    spans: Spans

    @property
    def text(self) -> str:
        return "".join(part for part, _ in self.spans)

    @property
    def learned(self) -> str:
        return "".join(part for part, is_learned in self.spans if is_learned)


@dataclass(frozen=True)
class Preview:
    read: Tally
    examples: list[ShownExample]
    units: int  # for privacy
    context: int  # the tokens to which records were cut


def preview(records: Records, *, progress: Progress = logged, **options: Any) -> Preview:
    """As `priorchain preview` shows it, with the same options. Nothing is published."""
    chosen = PreviewOptions.of(options)
    purpose = kinds.named(chosen.kind).purpose if chosen.kind else Purpose.LANGUAGE
    corpus = chosen.find(records, chosen.privacy_unit, purpose=purpose)
    context, wanted = chosen.context, chosen.examples
    model = chosen.load(chosen.model) if chosen.model and purpose == Purpose.LANGUAGE else None
    if model:
        from priorchain.member.batches.stream import context_of

        context = context_of(model, context)
    shown: list[Spans] = []
    with progress("Scanning the text", corpus.size) as advance, closing(UnitCounter()) as units:
        for hashed in map(Hashed, corpus.records(advance)):
            record = hashed.record
            if isinstance(record, Text):
                record = _opening(record, _SHOWN)
            units.add(hashed)
            if model is None:
                shown += _as_written(record, corpus)[: wanted - len(shown)]
            else:
                shown += _as_tokens(model, record, context, corpus, len(shown) < wanted)
    return Preview(corpus.tally, [ShownExample(spans) for spans in shown], units.count, context)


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
        case Labelled():
            return [[(f"{record.prompt}\n", False), (", ".join(record.labels), True)]]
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
