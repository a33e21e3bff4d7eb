"""Several examples as one sequence, with no padding, in which a shared start is read only once.

The tokens form a tree, and each attends to its ancestors. So a system prompt that every chat
begins with costs no more than in a single chat.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from priorchain.member.batches.examples import Example

# Attention costs the square of a sequence's length, and larger matrices multiply no faster.
_FULL = 384
_MOST_TARGETS = 2_048  # each example has its own, also in a start that it shares


@dataclass
class Pack:
    shares_starts: bool = True  # without that, each example's tokens follow the last one's
    examples: list[Example] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    # One entry for each learned token, in the examples' order.
    targets: list[int] = field(default_factory=list)
    predictors: list[int] = field(default_factory=list)  # indices into `tokens`
    starts: list[int] = field(default_factory=list)  # where each example's own tokens begin
    _nodes: dict[tuple[int, int], int] = field(default_factory=dict)  # by parent and token

    def add(self, example: Example) -> None:
        self.examples.append(example)
        self.starts.append(len(self.tokens))
        last = max(at for at, is_learned in enumerate(example.learned) if is_learned)
        node = -1 if self.shares_starts else -len(self.examples)  # a root is negative
        for position, token in enumerate(example.tokens[:last]):
            node = self._nodes.setdefault((node, token), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
                self.positions.append(position)
            if example.learned[position + 1]:
                self.targets.append(example.tokens[position + 1])
                self.predictors.append(node)

    def inputs(self, device: torch.device, dtype: torch.dtype) -> dict[str, Tensor]:
        """The arguments of a transformers model."""
        found = {"input_ids": torch.tensor([self.tokens], device=device)}
        if len(self.examples) > 1:
            sees = np.eye(len(self.tokens), dtype=bool)
            for (parent, _), node in self._nodes.items():
                if parent >= 0:
                    sees[node] |= sees[parent]
            mask = torch.from_numpy(~sees).to(device, dtype) * torch.finfo(dtype).min
            found["attention_mask"] = mask[None, None]
            found["position_ids"] = torch.tensor([self.positions], device=device)
        return found


def packs(examples: Iterable[Example], longest: int, shares_starts: bool = True) -> Iterator[Pack]:
    """In order. An example of over `longest` tokens gets a pack of its own."""
    pack = Pack(shares_starts)
    for example in examples:
        if pack.examples and not _has_room(pack, example, longest):
            yield pack
            pack = Pack(shares_starts)
        pack.add(example)
    if pack.examples:
        yield pack


def _has_room(pack: Pack, example: Example, longest: int) -> bool:
    first = pack.examples[0].tokens
    pairs = enumerate(zip(first, example.tokens, strict=False))
    shared = next((at for at, (one, other) in pairs if one != other), len(first))
    # Tokens that the examples share do not count, so that a long system prompt leaves room.
    added = len(pack.tokens) + len(example.tokens) - 2 * shared * pack.shares_starts
    targets = len(pack.targets) + sum(example.learned)
    return (
        added <= _FULL
        and targets <= _MOST_TARGETS
        and max(len(first), len(example.tokens)) <= longest
    )
