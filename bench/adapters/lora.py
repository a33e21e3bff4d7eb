"""The alternatives to joining: an ordinary PEFT LoRA, with both of its matrices trained."""

import copy
import random

import peft
import torch

from priorchain.member.batches import stream
from priorchain.member.batches.predictor import Predictor

RANK, BATCH_TOKENS = 16, 320


def wrapped(model, layers="all-linear"):
    """A copy of the model with a fresh LoRA in it."""
    model = copy.copy(model)
    config = peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules=layers)
    model.network = peft.inject_adapter_in_model(config, copy.deepcopy(model.network))
    return model


def batches(examples, passes):
    """Each with its share of the learning rate, which holds for half of them and then falls."""
    chance = random.Random(0)
    size = max(round(BATCH_TOKENS * len(examples) / stream.size(examples)), 1)
    order = [one for _ in range(passes) for one in chance.sample(examples, len(examples))]
    for start in range(0, len(order), size):
        yield order[start : start + size], min(1, 2 * (1 - start / len(order)))


def train(model, examples, rate, passes):
    """Its `Predictor`."""
    torch.manual_seed(0)
    predictor = Predictor(wrapped(model))
    learned = [p for p in predictor.model.network.parameters() if p.requires_grad]
    optimiser = torch.optim.AdamW(learned, rate)
    for batch, share in batches(examples, passes):
        optimiser.param_groups[0]["lr"] = rate * share
        optimiser.zero_grad()
        packs = list(predictor.pack(batch))
        for pack in packs:
            (predictor.losses(pack).sum() / sum(len(one.targets) for one in packs)).backward()
        torch.nn.utils.clip_grad_norm_(learned, 1.0)
        optimiser.step()
    return predictor
