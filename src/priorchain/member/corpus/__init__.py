"""Reading users' files as records. Nothing here knows of a model."""

from priorchain.member.corpus.corpus import Corpus
from priorchain.member.corpus.records import Chat, Labelled, Message, Pair, Record, Text
from priorchain.member.corpus.tally import Tally

__all__ = ["Chat", "Corpus", "Labelled", "Message", "Pair", "Record", "Tally", "Text"]
