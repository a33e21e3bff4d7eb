"""Dealing a corpus out by document, so that no two parties ever see the same one."""

import random
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from priorchain.member.corpus import Corpus
from priorchain.member.corpus.records import plain_text
from priorchain.member.models.language_model import LanguageModel, Passage, split
from priorchain_ledger import Reason, Rejected

VALIDATORS = 4
_TEST_SHARES, _SAMPLE_SHARES = 4, 2
_PUBLIC_SHARES = _TEST_SHARES + _SAMPLE_SHARES + VALIDATORS
_MAX_DOCUMENTS_PER_SHARE = 8
# Not the library's own source, or generated tables that nearly repeat each other.
_NOT_LIBRARY = {"site-packages", "dist-packages", "test", "tests", "idle_test", "encodings"}


@dataclass(frozen=True)
class Texts:
    test: list[Passage]
    sample: list[Passage]
    holdouts: list[list[Passage]]
    agents: list[list[Passage]]

    @property
    def tokens(self) -> int:
        texts = [self.test, self.sample, *self.holdouts, *self.agents]
        return sum(len(passage) for text in texts for passage in text)


def corpus_at(path: Path | None) -> Corpus:
    """By default, the source of Python's standard library."""
    return Corpus.find(_standard_library() if path is None else [path])


def corpus_documents(corpus: Corpus, agents: int) -> list[str]:
    found = filter(None, ("".join(plain_text(record)).rstrip() for record in corpus.records()))
    # By content, so that a copied file cannot be both training text and test text.
    documents = list(dict.fromkeys(found))
    needed = (_PUBLIC_SHARES + agents) * _documents_per_share(documents)
    if len(documents) < needed:
        cause = f"the corpus has {len(documents)} different documents, and {agents} agents need"
        raise Rejected(Reason.BAD_FILE, f"{cause} {needed}: no two parties may share one")
    return documents


class Deck:
    """Documents in the order that a seed gives them. Each is dealt once."""

    def __init__(self, model: LanguageModel, documents: Sequence[str], seed: int) -> None:
        self._model, self._seed = model, seed
        self._left = enumerate(random.Random(seed).sample(documents, len(documents)))

    def take(self, documents: int, tokens: int) -> list[Passage]:
        """About `tokens` in all, as one excerpt from each of the next documents."""
        hand = [next(self._left) for _ in range(documents)]
        return [p for dealt in hand for p in self._excerpt(*dealt, tokens // documents)]

    def _excerpt(self, number: int, document: str, length: int) -> list[Passage]:
        """From a random place: the tops of files are all licences and imports."""
        tokens = self._model.tokenize(document)
        start = random.Random(f"{self._seed}/{number}").randrange(max(len(tokens) - length, 0) + 1)
        return split(tokens[start : start + length], number)


def deal(
    model: LanguageModel, documents: list[str], *, agents: int, tokens: int, seed: int
) -> Texts:
    """Shares are dealt in a fixed order, so the number of agents changes nobody's text."""
    deck, per_share = Deck(model, documents, seed), _documents_per_share(documents)
    return Texts(
        test=deck.take(_TEST_SHARES * per_share, _TEST_SHARES * tokens),
        sample=deck.take(_SAMPLE_SHARES * per_share, _SAMPLE_SHARES * tokens),
        holdouts=[deck.take(per_share, tokens) for _ in range(VALIDATORS)],
        agents=[deck.take(per_share, tokens) for _ in range(agents)],
    )


def _documents_per_share(documents: list[str]) -> int:
    return max(1, min(_MAX_DOCUMENTS_PER_SHARE, len(documents) // 24))


def _standard_library() -> list[Path]:
    root = Path(sysconfig.get_path("stdlib"))
    tops = [top for top in sorted(root.iterdir()) if top.name not in _NOT_LIBRARY]
    files = [
        file for top in tops for file in (sorted(top.rglob("*.py")) if top.is_dir() else [top])
    ]
    return [
        file
        for file in files
        if file.suffix == ".py"
        and _NOT_LIBRARY.isdisjoint(file.relative_to(root).parts)
        and file.stat().st_size >= 2_000
    ]
