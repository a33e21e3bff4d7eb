"""Made-up records, handed to a member as its own would be."""

from collections.abc import Iterable
from typing import Any

from priorchain.member.corpus import Chat, Corpus, Pair, Record, Text


def corpus_of(records: Iterable[Record]) -> Corpus:
    return Corpus.find([as_row(record) for record in records])


def as_row(record: Record) -> dict[str, Any]:
    match record:
        case Text():
            return {"text": "".join(record.chunks)}
        case Pair():
            return {"prompt": record.prompt, "completion": record.completion}
        case Chat():
            return {"messages": record.messages}
