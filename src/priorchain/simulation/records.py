"""Made-up records, handed to a member as its own would be."""

from collections.abc import Iterable
from typing import Any

from priorchain.member.corpus import Chat, Corpus, Labelled, Pair, Record, Text
from priorchain.member.corpus.corpus import Purpose


def corpus_of(records: Iterable[Record]) -> Corpus:
    listed = list(records)
    is_labelled = any(isinstance(record, Labelled) for record in listed)
    purpose = Purpose.LABELS if is_labelled else Purpose.LANGUAGE
    return Corpus.find([as_row(record) for record in listed], purpose=purpose)


def as_row(record: Record) -> dict[str, Any]:
    match record:
        case Text():
            return {"text": "".join(record.chunks)}
        case Labelled():
            return {"text": record.prompt, "label": record.labels}
        case Pair():
            return {"prompt": record.prompt, "completion": record.completion}
        case Chat():
            return {"messages": record.messages}
