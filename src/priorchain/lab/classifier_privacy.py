"""The audit of a classifier's ε, as in `canaries.py`, and what its priors reveal without one."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress
from tempfile import TemporaryDirectory

import numpy as np
import torch
from numpy.typing import NDArray

from priorchain.lab import canaries
from priorchain.lab.canaries import Audited
from priorchain.lab.classifier import designed
from priorchain.lab.leakage import auc, unmixed
from priorchain.lab.privacy import Leak, PrivacyFindings
from priorchain.member.corpus import Labelled
from priorchain.member.kinds.classifier.centroids import Centroids
from priorchain.member.kinds.classifier.kind import ClassifierKind
from priorchain.member.kinds.classifier.votes import vectors_in, votes_in
from priorchain.member.models.encoder import Encoder
from priorchain.member.progress import Progress
from priorchain.member.rounds.duties import Duties
from priorchain.priors import Bank
from priorchain.roles import Behaviour
from priorchain.simulation import tickets
from priorchain.simulation.classifiers import Encoded
from priorchain.simulation.records import corpus_of

_ROUNDS, _WORDS = 50, 3


def investigate(
    encoder: Encoder, epsilon: float, count: int, seed: int, progress: Progress
) -> PrivacyFindings:
    task, chance = tickets.deal_labelled(1, seed), np.random.default_rng(seed)
    kind, known = designed(encoder, task.labels), task.members[0]
    planted = _plant(encoder, task.labels, count, chance)
    is_in = chance.random(count) < 0.5
    records = [*known, *compress(planted, is_in)]

    @contextmanager
    def member(own_epsilon: float | None) -> Iterator[Behaviour]:
        with TemporaryDirectory() as home:
            duties = Duties.of(kind, encoder, epsilon=own_epsilon, home=home)
            yield duties.learner(corpus_of(records)).behaviour

    def watched(own_epsilon: float | None, homes: int) -> NDArray[np.float64]:
        """The sum of all its priors. With a new home, it has forgotten its release."""
        empty, total = Bank.empty(*kind.schema.shape), np.zeros(kind.schema.shape)
        for _ in range(homes):
            with member(own_epsilon) as agent:
                total += sum(
                    prior.signs() for _ in range(_ROUNDS // homes) if (prior := agent(empty))
                )
        return total

    agents = {
        "as shipped": (epsilon, 1),
        "without noise": (None, 1),
        "with new noise in each round": (epsilon, _ROUNDS),
    }
    suspects, audit = Encoded.of(kind, encoder, planted), []
    background = Encoded.of(kind, encoder, known)
    with progress("Attacking", len(agents)) as advance:
        for name, settings in agents.items():
            scores = _scores(kind, watched(*settings), suspects, background)
            area = auc(torch.from_numpy(scores[is_in]), torch.from_numpy(scores[~is_in]))
            audit.append(
                Audited(name, epsilon, area, canaries.lower_bound(scores, is_in, canaries.DELTA))
            )
            advance(1)
    leak = Leak("Does a member have this record?", plain=audit[1].auc, private=audit[0].auc)
    return PrivacyFindings(epsilon, canaries.DELTA, count, audit, [leak])


def _plant(
    encoder: Encoder, labels: list[str], count: int, chance: np.random.Generator
) -> list[Labelled]:
    """Random words, which are unlike each other and unlike any ticket."""
    words = sorted(word for word in encoder.tokenizer.get_vocab() if word.isalpha())
    texts = (" ".join(row) for row in chance.choice(words, (count, _WORDS)))
    return [Labelled(text, labels[at % len(labels)]) for at, text in enumerate(texts)]


def _scores(
    kind: ClassifierKind, signs: NDArray[np.float64], suspects: Encoded, background: Encoded
) -> NDArray[np.float64]:
    """Each label's mean, less what even odds would give, regressed on its canaries' features."""
    layout, scores = kind.basis.layout, np.zeros(len(suspects.labels))
    means = Centroids.of_vectors(vectors_in(votes_in(signs[layout.centroids]), layout.width)).means
    for label, mean in enumerate(means):
        own = suspects.features[suspects.labels == label].astype(float)
        expected = own.sum(axis=0) / 2 + background.features[background.labels == label].sum(axis=0)
        scaled = mean * (expected @ expected) / max(mean @ expected, 1e-9)
        found = unmixed(torch.from_numpy(own @ own.T), torch.from_numpy(own @ (scaled - expected)))
        scores[suspects.labels == label] = found.numpy()
    return scores
