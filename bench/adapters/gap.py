"""Why the network falls short of pooled text on Python code: capacity, steps, or the vote.

Each row takes one more of the three away from a pooled PEFT LoRA. So that all of them fit in an
hour, ten agents read 8,000 tokens once, and the model keeps only the tokens that occur.
"""

import copy
from dataclasses import replace
from itertools import chain

import torch

from bench.adapters import lora
from bench.quality.corpora import DISTILGPT2, TUNING_SEED, decks, load, python
from priorchain.member.batches.examples import Example
from priorchain.member.batches.predictor import Predictor
from priorchain.member.batches.stream import Stream, size
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.design import RULES, design_schema
from priorchain.member.kinds.adapter.judging import HoldoutJudge, in_units
from priorchain.member.kinds.adapter.learning import Learner
from priorchain.priors import MICRO, Bank
from priorchain.priors.layout import USUAL_RANK
from priorchain.roles import offchain

_LENGTH, _ROUNDS = 133, 30
_PEFT_RATE, _ADAM_RATE = 1e-3, 2e-3


class Study:
    def __init__(self):
        whole = load(DISTILGPT2)
        deck, _ = decks(whole, python(), TUNING_SEED)
        sizes = [(32, 4_000), (16, 4_000), (4, 512), *[(20, 8_000)] * 10]
        texts = [[passage.tokens for passage in deck.take(*each)] for each in sizes]
        kept = sorted({token for text in texts for tokens in text for token in tokens})
        self.model, new_ids = _with_only(whole, kept), {old: new for new, old in enumerate(kept)}
        self.test, self.sample, self.holdout, *self.agents = (
            [replace(one, tokens=tuple(map(new_ids.get, one.tokens))) for one in _cut(text)]
            for text in texts
        )
        self.pooled = list(chain(*self.agents))

    def rows(self):
        """Each gives the loss on the test text."""
        return {
            "base": lambda: self._loss(Predictor(self.model)),
            "network": lambda: self.network(USUAL_RANK),
            "network, as it is designed for plain text": lambda: self.network(None),
            "alone": lambda: self._loss(lora.train(self.model, self.agents[0], _PEFT_RATE, 2)),
            "pooled": lambda: self._loss(lora.train(self.model, self.pooled, _PEFT_RATE, 1)),
            "pooled, the network's LoRA": self.many_steps,
            "the same, in 30 steps": self.unvoted,
        }

    def many_steps(self):
        with self._adapted(USUAL_RANK) as adapted:
            values = torch.zeros(adapted.basis.layout.shape)
            optimiser = torch.optim.Adam([values])
            for batch, share in lora.batches(self.pooled, 1):
                optimiser.param_groups[0]["lr"] = _ADAM_RATE * share
                _, values.grad = adapted.gradient(list(adapted.pack(batch)), values)
                optimiser.step()
            return self._loss(adapted, values)

    def unvoted(self):
        """One agent has all the text, and its steps keep their full precision."""
        with self._adapted(USUAL_RANK) as adapted:
            learner = Learner(adapted, Stream(self.pooled), size(self.pooled) // _ROUNDS)
            judge = HoldoutJudge(adapted, self.holdout)
            bank = Bank.empty(*adapted.basis.layout.shape)
            for _ in range(_ROUNDS):
                step = learner.direction(bank) * learner.state.step
                quarters = offchain.chosen_quarters([judge.appraise_step(bank, step)], RULES)
                bank = Bank(bank.values + (step * MICRO * quarters / 4).long().numpy())
            return self._loss(adapted, in_units(bank))

    def network(self, rank):
        with self._adapted(rank) as adapted:
            tokens = _LENGTH * 2 - _LENGTH // 4
            agents = [Learner(adapted, Stream(text), tokens) for text in self.agents]
            judges = [HoldoutJudge(adapted, self.holdout)]
            empty = Bank.empty(*adapted.basis.layout.shape)
            played = offchain.play(empty, agents, judges, RULES, _ROUNDS, patience=_ROUNDS)
            return self._loss(adapted, in_units(offchain.final_bank(played)))

    def _adapted(self, rank):
        _, basis = design_schema(self.model, "gap", self.sample, rank=rank)
        return AdaptedModel(self.model, basis)

    def _loss(self, predictor, *values):
        return predictor.predict(predictor.pack(self.test), *values).loss()


def _cut(text):
    tokens = list(chain(*text))
    pieces = [tokens[at : at + _LENGTH] for at in range(0, len(tokens) - _LENGTH + 1, _LENGTH)]
    return [Example(tuple(one), (False,) + (True,) * (_LENGTH - 1), False) for one in pieces]


def _with_only(whole, tokens):
    model = copy.copy(whole)
    model.network = copy.deepcopy(whole.network)
    rows = model.network.get_input_embeddings().weight[tokens]
    model.network.resize_token_embeddings(len(tokens)).weight.copy_(rows)
    return model
