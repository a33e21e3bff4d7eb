"""What an adapter's rounds cost, as ratios of processor time within one run."""

import time
from statistics import median

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from bench.adapters import lora, network
from bench.quality.corpora import load
from priorchain.member.batches import stream
from priorchain.member.kinds.adapter.judging import HoldoutJudge
from priorchain.member.kinds.adapter.layers import choose_layout
from priorchain.member.kinds.adapter.learning import Learner, usual_round_tokens
from priorchain.member.kinds.adapter.private_learning import PrivateLearner
from priorchain.member.privacy.mechanism import Mechanism
from priorchain.member.privacy.units import sampler_of
from priorchain.priors import Bank, Prior

_REPEATS = 5


def seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def training(task):
    """An agent's whole turn, against a padded PEFT step on the same batch and layers."""
    names = [layer.name for layer in choose_layout(load(task.model_id).network).layers]
    model = lora.wrapped(task.model_id, names).network
    optimiser = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad])

    def peft_step(examples):
        tokens, learned = (
            pad_sequence([torch.tensor(getattr(one, part)) for one in examples], batch_first=True)
            for part in ("tokens", "learned")
        )
        mask = pad_sequence([torch.ones(len(one.tokens)) for one in examples], batch_first=True)
        optimiser.zero_grad()
        model(tokens, attention_mask=mask, labels=tokens.where(learned, -100)).loss.backward()
        optimiser.step()

    with network.designed(task) as (schema, adapted):
        text, bank, cursor = stream.Stream(task.agents[0]), Bank.empty(*schema.shape), b""
        learner, ratios = Learner(adapted, text), []
        for _ in range(_REPEATS):
            examples, cursor = text.take(cursor, usual_round_tokens(text))
            ratios.append(seconds(peft_step, examples) / seconds(learner, bank))
    return median(ratios)


def clipping(task):
    """A private agent's turn, against a plain one on the same 64 records."""
    examples = task.agents[0][:64]
    with network.designed(task) as (schema, adapted):
        bank, units = Bank.empty(*schema.shape), sampler_of([[one] for one in examples])
        plain = Learner(adapted, stream.Stream(examples), stream.size(examples))
        private = PrivateLearner(adapted, units, lambda: Mechanism(1.0, sampling_rate=1.0))
        return median(seconds(private, bank) / seconds(plain, bank) for _ in range(3))


def scoring(task):
    """100 dense priors, in forward passes over the same holdout."""
    chance, holdout = np.random.default_rng(0), [one for each in task.holdouts for one in each]
    with network.designed(task) as (schema, adapted):
        signs = (chance.choice([-1, 1], schema.shape) for _ in range(100))
        priors = [Prior.from_signs(each, [1] * schema.elements) for each in signs]
        bank, packs = Bank.empty(*schema.shape), list(adapted.pack(holdout))
        return median(
            seconds(HoldoutJudge(adapted, holdout).score, bank, priors)
            / seconds(adapted.predict, packs, torch.zeros(schema.shape))
            for _ in range(3)
        )
