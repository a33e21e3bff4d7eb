"""Reading users' files as records. Nothing here knows of a model."""

from priorchain.corpus.corpus import Corpus
from priorchain.corpus.records import Chat, Message, Pair, Record, Text
from priorchain.corpus.tally import Tally

__all__ = ["Chat", "Corpus", "Message", "Pair", "Record", "Tally", "Text"]
