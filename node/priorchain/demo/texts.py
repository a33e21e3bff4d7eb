"""Dealing a corpus out by file, so that no two parties ever see the same one."""

import random
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from priorchain.model import corpus
from priorchain.model.language_model import LanguageModel, Passage, split
from priorchain_ledger import Reason, Rejected

VALIDATORS = 4
_TEST_SHARES, _SAMPLE_SHARES = 4, 2
_PUBLIC_SHARES = _TEST_SHARES + _SAMPLE_SHARES + VALIDATORS
_MAX_FILES_PER_SHARE = 8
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


def corpus_files(path: Path | None, agents: int) -> list[Path]:
    """The files with text in them. By default, the source of Python's standard library."""
    found = _standard_library() if path is None else corpus.find_files([path])
    # By content, so that a copied file cannot be both training text and test text.
    distinct = {hash(text): file for file in found if (text := corpus.read_document(file))}
    files = list(distinct.values())
    needed = (_PUBLIC_SHARES + agents) * _files_per_share(files)
    if len(files) < needed:
        cause = (
            f"the corpus has {len(files)} different text files, and {agents} agents need {needed}"
        )
        raise Rejected(Reason.BAD_FILE, f"{cause}: it is split by file")
    return files


def deal(model: LanguageModel, files: list[Path], *, agents: int, tokens: int, seed: int) -> Texts:
    """Shares are dealt in a fixed order, so the number of agents changes nobody's text."""
    files = random.Random(seed).sample(files, len(files))
    per_share = _files_per_share(files)
    deck = enumerate(files)

    def take(shares: int) -> list[Passage]:
        hand = [next(deck) for _ in range(shares * per_share)]
        excerpts = [_excerpt(model, file, tokens // per_share, f"{seed}/{n}") for n, file in hand]
        return [passage for excerpt in excerpts for passage in split(excerpt)]

    return Texts(
        test=take(_TEST_SHARES),
        sample=take(_SAMPLE_SHARES),
        holdouts=[take(1) for _ in range(VALIDATORS)],
        agents=[take(1) for _ in range(agents)],
    )


def _files_per_share(files: list[Path]) -> int:
    return max(1, min(_MAX_FILES_PER_SHARE, len(files) // 24))


def _excerpt(model: LanguageModel, file: Path, length: int, seed: str) -> list[int]:
    """From a random place: the tops of files are all licences and imports."""
    tokens = model.tokenize(corpus.read_document(file))
    start = random.Random(seed).randrange(max(len(tokens) - length, 0) + 1)
    return tokens[start : start + length]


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
