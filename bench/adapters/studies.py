"""The measurements. Each slow step is kept on disk once it has been made."""

import math
from itertools import chain, compress
from statistics import fmean

import torch

from bench.adapters import lora, network
from bench.quality.corpora import load
from bench.quality.kept import kept
from priorchain.member.batches import stream
from priorchain.member.batches.predictor import Predictor
from priorchain.member.kinds.adapter.hooks import LoraHooks
from priorchain.member.measures import answers

LORA_RATES, AVERAGING_RATES = (1e-3, 3e-3), (3e-3, 8e-3)
PASSES = 2  # as many as 30 rounds make


def figures(task, predicted):
    found = {"loss": predicted.loss()}
    if task.is_rare:
        matches = answers.exact_matches(task.test, predicted)
        found["exact"] = fmean(matches)
        if any(task.is_rare):
            found["exact, one member's intents"] = fmean(compress(matches, task.is_rare))
    return found


def with_network(task, **hostility):
    def run():
        kind, model = network.designed(task)
        values, rounds = network.play(kind, *network.participants(task, **hostility))
        adapted = kind.on(model)
        found = figures(task, adapted.predict(adapted.pack(task.test), values)) | rounds
        if task.unrelated:
            found |= _on_ordinary_chats(task, adapted.basis, values)
        return found

    return kept(
        "-".join(["network", task.name, task.precision, *map(str, hostility.values())]), run
    )


def with_averaging(task, rate):
    def run():
        kind, model = network.designed(task)
        adapted = kind.on(model)
        values = network.federated_average(task, adapted, rate)
        return figures(task, adapted.predict(adapted.pack(task.test), values))

    return kept(f"averaging-{task.name}-{rate}", run)


def with_lora(task, whose, rate, passes):
    def run():
        texts = {"sample": task.sample, "alone": task.agents[0], "pooled": [*chain(*task.agents)]}
        predictor = lora.train(load(task.model_id), task.examples(texts[whose]), rate, passes)
        return figures(task, predictor.predict(predictor.pack(task.test)))

    return kept(f"lora-{whose}-{task.name}-{rate}-{passes}", run)


def with_nothing(task):
    predictor = Predictor(load(task.model_id))
    return kept(
        f"base-{task.name}", lambda: figures(task, predictor.predict(predictor.pack(task.test)))
    )


def with_rival(rival, task, tuning, rate=None):
    """At `rate`, or else at the setting that does best on the tuning task."""
    if rival == "averaging":
        measure, settings = with_averaging, [(one,) for one in AVERAGING_RATES]
        given = (rate,)
    else:
        passes = (PASSES,) if rival == "pooled" else (PASSES, 2 * PASSES)
        measure, settings = with_lora, [(rival, one, n) for one in LORA_RATES for n in passes]
        given = (rival, rate, PASSES)

    def badness(setting):
        found = measure(tuning, *setting)
        return -found["exact"] if "exact" in found else found["loss"]

    return measure(task, *(given if rate else min(settings, key=badness)))


def perplexity_drop(found, base):
    return found | {"drop": -math.expm1(found["loss"] - base["loss"])}


@torch.no_grad()
def _on_ordinary_chats(task, basis, values):
    model = load(task.model_id)
    examples, predictor = list(stream.examples_of(model, task.unrelated)), Predictor(model)
    before = predictor.predict(packs := list(predictor.pack(examples))).loss()
    with LoraHooks(model.network, basis, values, will_change=False):
        after = predictor.predict(packs).loss()
        said = [question.put_to(model) for question in answers.questions(examples)]
    return {
        "loss on ordinary chats, rise": after / before - 1,
        "ordinary answers as tickets": sum("topic:" in answer.lower() for answer in said),
    }
