"""What an adapter's rounds cost, as ratios of processor time within one run."""

import time
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from bench.adapters import lora, network
from bench.quality.corpora import load
from priorchain.member.batches import stream
from priorchain.member.kinds.adapter.layers import choose_layout
from priorchain.member.kinds.adapter.learning import usual_round_tokens
from priorchain.member.rounds.duties import Duties
from priorchain.priors import Bank, Prior
from priorchain.simulation.records import corpus_of

_REPEATS = 5


def seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def training(task):
    """An agent's whole turn, against a padded PEFT step on the same batch and layers."""
    names = [layer.name for layer in choose_layout(load(task.model_id).network).layers]
    model = lora.wrapped(load(task.model_id), names).network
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

    kind, base = network.designed(task)
    learner = Duties.of(kind, base).learner(corpus_of(task.agents[0])).behaviour
    text, cursor, ratios = stream.Stream(task.examples(task.agents[0])), b"", []
    for _ in range(_REPEATS):
        examples, cursor = text.take(cursor, usual_round_tokens(text))
        bank = Bank.empty(*kind.schema.shape)
        ratios.append(seconds(peft_step, examples) / seconds(learner, bank))
    return median(ratios)


def clipping(task):
    """A private agent's turn, against a plain one on the same 64 records."""
    (kind, model), records = network.designed(task), task.agents[0][:64]
    bank, tokens = Bank.empty(*kind.schema.shape), stream.size(task.examples(records))
    with TemporaryDirectory() as home:
        plain, private = (
            Duties.of(kind, model, home=home, **options).learner(corpus_of(records)).behaviour
            for options in ({"round_tokens": tokens}, {"epsilon": 8, "sampling_rate": 1})
        )
        return median(seconds(private, bank) / seconds(plain, bank) for _ in range(3))


def scoring(task):
    """100 dense priors, in forward passes over the same holdout."""
    chance, holdout = np.random.default_rng(0), [one for each in task.holdouts for one in each]
    kind, model = network.designed(task)
    schema, adapted, duties = kind.schema, kind.on(model), Duties.of(kind, model)
    signs = (chance.choice([-1, 1], schema.shape) for _ in range(100))
    priors = [Prior.from_signs(each, [1] * schema.elements) for each in signs]
    bank, packs = Bank.empty(*schema.shape), list(adapted.pack(task.examples(holdout)))
    return median(
        seconds(duties.judge(corpus_of(holdout)).judge.score, bank, priors)
        / seconds(adapted.predict, packs, torch.zeros(schema.shape))
        for _ in range(3)
    )
