"""The alternatives to joining: an ordinary PEFT LoRA, with both of its matrices trained."""

import copy
import random

import peft
import torch

from bench.quality.corpora import load
from priorchain.member.batches import stream
from priorchain.member.batches.predictor import Predictor

RANK, BATCH_TOKENS = 16, 320


def wrapped(model_id, layers="all-linear"):
    """A copy of the model with a fresh LoRA in it."""
    model = copy.copy(load(model_id))
    config = peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules=layers)
    model.network = peft.inject_adapter_in_model(config, copy.deepcopy(model.network))
    return model


def train(model_id, examples, rate, passes):
    """Its `Predictor`. The rate holds for half of the steps, and then falls to 0."""
    torch.manual_seed(0)
    predictor, chance = Predictor(wrapped(model_id)), random.Random(0)
    learned = [p for p in predictor.model.network.parameters() if p.requires_grad]
    optimiser = torch.optim.AdamW(learned, rate)
    size = max(round(BATCH_TOKENS * len(examples) / stream.size(examples)), 1)
    order = [one for _ in range(passes) for one in chance.sample(examples, len(examples))]
    for start in range(0, len(order), size):
        optimiser.param_groups[0]["lr"] = rate * min(1, 2 * (1 - start / len(order)))
        optimiser.zero_grad()
        packs = list(predictor.pack(order[start : start + size]))
        for pack in packs:
            logits, targets = predictor.logits(pack), predictor.targets(pack)
            loss = torch.nn.functional.cross_entropy(logits, targets, reduction="sum")
            (loss / sum(len(one.targets) for one in packs)).backward()
        torch.nn.utils.clip_grad_norm_(learned, 1.0)
        optimiser.step()
    return predictor
