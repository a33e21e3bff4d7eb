"""A corpus as examples: all of them in a shuffled order, or a fair sample. Memory is bounded.

Hashes give the order. So the same records give the same result, whatever files they are in, and
a copy counts once.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby

from priorchain.member.batches.examples import Example, examples
from priorchain.member.batches.spool import decoded, encoded, scratch_database, spooling
from priorchain.member.corpus import Corpus, Record, Tally, Text
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.progress import Progress

MAX_CONTEXT = 2_048
_PIECE = 1_024  # characters of plain text in a sample, so that it draws on many documents
_CHARACTERS_PER_TOKEN = 16  # at most, in any real text
_PLACE = ("source", "unit", "path", "formerly")  # what a record holds besides its content

DocumentExamples = list[Example]


def context_of(model: LanguageModel, most: int = MAX_CONTEXT) -> int:
    config = model.network.config.get_text_config()
    return min(getattr(config, "max_position_embeddings", None) or most, most)


def examples_of(
    model: LanguageModel, records: Iterable[Record], tally: Tally | None = None
) -> Iterator[Example]:
    context = context_of(model)
    return (one for record in records for one in examples(model, record, context, tally))


def size(examples: Iterable[Example]) -> int:
    return sum(len(example.tokens) for example in examples)


def first(examples: Sequence[Example], tokens: int) -> list[Example]:
    """As many as it takes to reach `tokens`."""
    before = accumulate((len(example.tokens) for example in examples), initial=0)
    return [example for example, held in zip(examples, before, strict=False) if held < tokens]


class Stream:
    """Examples wait in a temporary file."""

    def __init__(self, examples: Iterable[Example], max_tokens: int | None = None) -> None:
        self._file = scratch_database(self)
        self._file.execute("CREATE TABLE examples (hash BLOB PRIMARY KEY, size INT, data BLOB)")
        with spooling():
            self._file.executemany(
                "INSERT OR IGNORE INTO examples VALUES (?, ?, ?)", map(_row, examples)
            )
        self.tokens, self._last, whole = 0, b"", hashlib.sha256()
        for key, tokens in self._file.execute("SELECT hash, size FROM examples ORDER BY hash"):
            if max_tokens and self.tokens and self.tokens + tokens > max_tokens:
                break
            self.tokens, self._last = self.tokens + tokens, key
            whole.update(key)
        self.id = whole.hexdigest()

    def take(self, after: bytes, tokens: int) -> tuple[list[Example], bytes]:
        """The next examples, about `tokens` in all, and where they end. It wraps around."""
        taken, tokens = [], min(tokens, self.tokens)
        query = "SELECT hash, data FROM examples WHERE hash > ? AND hash <= ? ORDER BY hash LIMIT 1"
        while tokens > 0:
            row = self._file.execute(query, (after if after < self._last else b"", self._last))
            after, data = row.fetchone()
            taken.append(decoded(data))
            tokens -= len(taken[-1].tokens)
        return taken, after


def scan(
    model: LanguageModel, text: Corpus, max_tokens: int, progress: Progress
) -> list[DocumentExamples]:
    with progress("Scanning the text", text.size) as advance:
        documents = sample(model, text.records(advance), max_tokens, text.tally)
    if not documents:
        raise text.nothing_found("text to learn")
    return documents


def sample(
    model: LanguageModel, records: Iterable[Record], max_tokens: int, tally: Tally | None = None
) -> list[DocumentExamples]:
    """About `max_tokens` in all, by document. Only the records that are chosen are tokenized."""
    chosen: list[tuple[int, Example]] = []
    for number, record in _smallest_hashes(records, _CHARACTERS_PER_TOKEN * max_tokens):
        if max_tokens <= 0:
            break
        for example in examples_of(model, [record], tally):
            chosen.append((number, example))
            max_tokens -= len(example.tokens)
    order = {number: at for at, number in enumerate(dict.fromkeys(n for n, _ in chosen))}
    groups = groupby(sorted(chosen, key=lambda pair: order[pair[0]]), key=lambda pair: pair[0])
    return [[example for _, example in group] for _, group in groups]


def _smallest_hashes(records: Iterable[Record], characters: int) -> list[tuple[int, Record]]:
    kept: dict[bytes, tuple[int, Record, int]] = {}

    def prune() -> int:
        held = 0
        for key in sorted(kept):
            if held < characters:
                held += kept[key][2]
            else:
                del kept[key]
        return held

    held = limit = 0
    for number, record in enumerate(records):
        for piece in record.pieces(_PIECE) if isinstance(record, Text) else [record]:
            content = ascii([value for name, value in vars(piece).items() if name not in _PLACE])
            kept.setdefault(_hash(content.encode()), (number, piece, len(content)))
            if (held := held + len(content)) > limit:
                held = prune()
                limit = 2 * max(held, characters)
    return [kept[key][:2] for key in sorted(kept)]


def _row(example: Example) -> tuple[bytes, int, bytes]:
    data = encoded(example)
    return _hash(data), len(example.tokens), data


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]
