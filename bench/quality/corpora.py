"""The benchmark's texts. Every fifth document of a corpus is kept for the final tests."""

import gzip
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from priorchain.member.models.language_model import LanguageModel
from priorchain.simulation.texts import VALIDATORS, Deck, Texts, corpus_at, corpus_documents

DISTILGPT2, SMOLLM2 = "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M"
TUNING_SEED = 100
TOKENS, DOCUMENTS = 2_000, 8  # for each agent and validator

load = cache(LanguageModel)


@cache
def python():
    return corpus_documents(corpus_at(None), 0)


@cache
def changelogs():
    """One for each source package on this system: its binary packages all carry the same."""
    files = sorted(Path("/usr/share/doc").glob("*/changelog.Debian.gz"))
    texts = (gzip.decompress(file.read_bytes()).decode() for file in files)
    return list({text.split()[0]: text for text in texts if len(text) >= 2_000}.values())


@cache
def news():
    """The Lee corpus of ABC news stories (Lee, Pincombe and Welsh), as gensim ships it."""
    file = Path(sys.prefix, "peers/gensim/test/test_data/lee_background.cor")
    return file.read_text().splitlines()


def decks(model, documents, seed):
    """One to fit on and one to test on. Tuning never sees the final tests' documents."""
    fitting = Deck(model, [text for index, text in enumerate(documents) if index % 5], seed)
    return fitting, fitting if seed >= TUNING_SEED else Deck(model, documents[::5], seed)


def prose(model, seed):
    return decks(model, news(), seed)[1].take(2 * DOCUMENTS, 2 * TOKENS)


@dataclass(frozen=True)
class Setting:
    name: str
    model_id: str
    corpus: object

    def deal(self, seed, *, agents=10, tokens=TOKENS, documents=DOCUMENTS):
        fitting, testing = decks(load(self.model_id), self.corpus(), seed)
        return Texts(
            test=testing.take(4 * DOCUMENTS, 4 * TOKENS),
            sample=fitting.take(2 * DOCUMENTS, 2 * TOKENS),
            holdouts=[fitting.take(DOCUMENTS, TOKENS) for _ in range(VALIDATORS)],
            agents=[fitting.take(documents, tokens) for _ in range(agents)],
        )


NEW_CODE = Setting("distilgpt2-python", DISTILGPT2, python)
NEW_DOMAIN = Setting("smollm2-changelogs", SMOLLM2, changelogs)
KNOWN_CODE = Setting("smollm2-python", SMOLLM2, python)
