"""What the demo, the lab and the benchmarks share for classifiers: attackers and baselines."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from priorchain.member.corpus import Labelled
from priorchain.member.kinds.classifier import own_fitting
from priorchain.member.kinds.classifier.head import Head, head_of
from priorchain.member.kinds.classifier.kind import ClassifierKind
from priorchain.member.kinds.classifier.knowledge import ExactKnowledge
from priorchain.member.models.encoder import Encoder
from priorchain.member.progress import logged
from priorchain.priors import MICRO, Bank
from priorchain.simulation.records import corpus_of


class RememberingEncoder(Encoder):
    """Trials read the same texts again and again."""

    @cached_property
    def known(self) -> dict[str, NDArray[np.float32]]:
        return {}

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        if new := [text for text in dict.fromkeys(texts) if text not in self.known]:
            self.known |= zip(new, super().encode(new), strict=True)
        return np.stack([self.known[text] for text in texts])


def swaps(labels: Sequence[str], count: int, chance: random.Random) -> dict[str, str]:
    """`count` of the labels, exchanged in pairs."""
    chosen = chance.sample(labels, count - count % 2)
    pairs = list(zip(chosen[0::2], chosen[1::2], strict=True))
    return dict(pairs) | {second: first for first, second in pairs}


def relabelled(records: Sequence[Labelled], swapped: Mapping[str, str]) -> list[Labelled]:
    return [replace(one, completion=swapped.get(one.completion, one.completion)) for one in records]


@dataclass(frozen=True)
class Encoded:
    """Records as a schema sees them, to test on or to fit a baseline to."""

    kind: ClassifierKind
    features: NDArray[np.float32]
    labels: NDArray[np.int64]

    @classmethod
    def of(cls, kind: ClassifierKind, encoder: Encoder, records: Sequence[Labelled]) -> Self:
        labels = np.array([kind.labels.index(record.completion) for record in records])
        return cls(kind, kind.features(encoder, [record.prompt for record in records]), labels)

    def chosen(self, head: Head | Bank) -> NDArray[np.intp]:
        if isinstance(head, Bank):
            head = head_of(self.kind.basis, head.values / MICRO)
        return np.asarray(head.scores(self.features).argmax(axis=1))

    def accuracy(self, head: Head | Bank) -> float:
        return float(np.mean(self.chosen(head) == self.labels))

    def softmax_head(self) -> Head:
        """Softmax regression at full precision, until it converges."""
        features, labels = torch.from_numpy(self.features), torch.from_numpy(self.labels)
        layer = torch.nn.Linear(features.shape[1], len(self.kind.labels))
        weights, bias = torch.nn.init.zeros_(layer.weight), torch.nn.init.zeros_(layer.bias)
        optimiser = torch.optim.LBFGS([weights, bias], max_iter=80, line_search_fn="strong_wolfe")

        def loss() -> torch.Tensor:
            optimiser.zero_grad()
            total = torch.nn.functional.cross_entropy(layer(10 * features), labels)
            total = total + 1e-4 * weights.square().sum()
            total.backward()
            return total

        optimiser.step(loss)
        return Head(10 * weights.detach().double().numpy(), bias.detach().double().numpy())


def alone(kind: ClassifierKind, encoder: Encoder, records: Sequence[Labelled]) -> Head:
    """One member's own centroids, with no noise and no vote, and the names for the other labels."""
    knowledge = ExactKnowledge(kind.basis, encoder, logged)
    knowledge.read(corpus_of(records))
    return own_fitting.alone(knowledge)
