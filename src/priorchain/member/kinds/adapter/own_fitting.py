"""An adapter fitted further to one's own records, with no noise. It is never published.

Plain fine-tuning would teach it that only one's own answers occur. So it learns only the tokens
that it is still unsure of, and is held to the bank's own predictions on other prompts: the public
sample's, and one's own with their words scrambled.
"""

import random
from collections.abc import Sequence
from dataclasses import replace
from os.path import commonprefix

import torch
from torch import Tensor

from priorchain.member.batches.examples import Example
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.progress import Progress

MOST_TOKENS = 100_000
_BATCH, _PASSES, _LEAST_STEPS = 8, 2, 48
_RATE, _RATE_ON_A_BANK = 0.004, 0.002
_SURE = 0.3  # nats: a token with less loss is left alone
_HOLD, _SCRAMBLED = 4.0, 0.7  # the weight of the other prompts, and the share of words replaced


def fit(adapted: AdaptedModel, start: Tensor, own: Sequence[Example], progress: Progress) -> Tensor:
    """By Adam, at a rate that holds for half of the steps and then falls to 0."""
    chance, values, is_alone = random.Random(0), start.clone(), not start.any()
    passes = max(_PASSES, -(-_LEAST_STEPS * _BATCH // len(own)))
    order = [one for _ in range(passes) for one in chance.sample(own, len(own))]
    others = _OtherPrompts(adapted, own, chance)
    optimiser = torch.optim.Adam([values])
    with progress("Fitting to your records", len(order)) as advance:
        for at in range(0, len(order), _BATCH):
            batch = order[at : at + _BATCH]
            packs = list(adapted.pack(batch))
            _, values.grad = adapted.gradient(packs, values, floor=0 if is_alone else _SURE)
            if not is_alone:
                held = list(adapted.pack(others.like(batch)))
                values.grad += _HOLD * adapted.gradient(held, values, towards=start)[1]
            rate = _RATE if is_alone else _RATE_ON_A_BANK
            optimiser.param_groups[0]["lr"] = rate * min(1, 2 * (1 - at / len(order)))
            optimiser.step()
            advance(len(batch))
    return values


class _OtherPrompts:
    def __init__(
        self, adapted: AdaptedModel, own: Sequence[Example], chance: random.Random
    ) -> None:
        self._public, self._chance = [*adapted.basis.sample, *adapted.basis.general], chance
        self._vocabulary = adapted.vocabulary
        prompts = [one.tokens[: one.learned.index(True)] for one in own]
        # A template's words, which all the prompts begin or end with, are not scrambled.
        self._start = len(commonprefix(prompts))  # noqa: RUF071
        self._end = len(commonprefix([prompt[::-1] for prompt in prompts]))  # noqa: RUF071

    def like(self, batch: Sequence[Example]) -> list[Example]:
        public = self._chance.sample(self._public, min(len(batch) // 2, len(self._public)))
        return [*public, *map(self._scrambled, batch)]

    def _scrambled(self, example: Example) -> Example:
        tokens = list(example.tokens)
        for at in range(self._start, example.learned.index(True) - self._end):
            if self._chance.random() < _SCRAMBLED:
                tokens[at] = self._chance.randrange(min(self._vocabulary, 16_384))
        return replace(example, tokens=tuple(tokens))
