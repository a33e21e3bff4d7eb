"""A user's real alternative: a LoRA on their own text, through PEFT."""

import copy
import random
from dataclasses import dataclass, replace

import peft
import torch
from peft.helpers import rescale_adapter_scale

from bench.quality.corpora import TUNING_SEED, load
from bench.quality.kept import kept

MAX_EPOCHS = 10


@dataclass(frozen=True)
class Recipe:
    rate: float = 1e-3
    rank: int = 8
    dropout: float = 0.1
    output_layer: bool = False

    def __str__(self):
        return f"rate={self.rate},rank={self.rank},dropout={self.dropout},head={self.output_layer}"


@dataclass(frozen=True)
class Adapter:
    recipe: Recipe
    weights: dict
    epochs: int
    scale: float
    holdout_loss: float


def tune(setting):
    """Try each change in turn on the tuning seed, and keep those that lower the holdout's loss."""
    best = Recipe()
    losses = {best: trained(setting, TUNING_SEED, best).holdout_loss}
    for change in (
        ("rate", 3e-4),
        ("rate", 3e-3),
        ("rank", 32),
        ("output_layer", True),
        ("dropout", 0.4),
    ):
        recipe = replace(best, **dict([change]))
        losses[recipe] = trained(setting, TUNING_SEED, recipe).holdout_loss
        best = min(losses, key=losses.get)
    return best, losses


def trained(setting, seed, recipe):
    """On the first agent's text. A validator's holdout picks the epoch and the adapter's scale."""

    def train():
        texts = setting.deal(seed, agents=1)
        return _train(load(setting.model_id), texts.agents[0], texts.holdouts[0], recipe, seed)

    return kept(f"lora-{setting.name}-{seed}-{recipe}", train)


def applied(model, adapter):
    """A copy of the model with the adapter in its weights."""
    wrapped = _wrap(model.network, adapter.recipe)
    wrapped.load_state_dict(adapter.weights, strict=False)
    tuned = copy.copy(model)
    with rescale_adapter_scale(wrapped, adapter.scale):
        tuned.network = wrapped.merge_and_unload().eval().requires_grad_(False)
    return tuned


def _train(model, text, holdout, recipe, seed):
    torch.manual_seed(seed)
    order, network = random.Random(seed), _wrap(model.network, recipe)
    learned = {name: p for name, p in network.named_parameters() if p.requires_grad}
    optimiser = torch.optim.AdamW(learned.values(), lr=recipe.rate)
    best = None
    for epoch in range(1, MAX_EPOCHS + 1):
        network.train()
        for passage in order.sample(text, len(text)):
            optimiser.zero_grad()
            _loss(network, passage).backward()
            torch.nn.utils.clip_grad_norm_(learned.values(), 1.0)
            optimiser.step()
        loss = _mean_loss(network, holdout)
        if best and loss > best.holdout_loss:
            break
        best = Adapter(recipe, {n: p.detach().clone() for n, p in learned.items()}, epoch, 1, loss)
    network.load_state_dict(best.weights, strict=False)
    with rescale_adapter_scale(network, 0.75):
        softer = replace(best, scale=0.75, holdout_loss=_mean_loss(network, holdout))
    return min(best, softer, key=lambda adapter: adapter.holdout_loss)


def _wrap(network, recipe):
    network = copy.deepcopy(network)
    head = network.get_output_embeddings()
    head.weight = torch.nn.Parameter(
        head.weight.clone()
    )  # untied, so that a merge spares the input
    network.config.tie_word_embeddings = False
    layers = [
        name
        for name, module in network.named_modules()
        if type(module).__name__ in ("Linear", "Conv1D")
        and (recipe.output_layer or module is not head)
    ]
    config = peft.LoraConfig(
        r=recipe.rank, lora_alpha=16, lora_dropout=recipe.dropout, target_modules=layers
    )
    return peft.get_peft_model(network, config)


def _loss(network, passage):
    tokens = torch.tensor(passage.tokens)
    logits = network(input_ids=tokens[None, :-1], use_cache=False).logits[0]
    return torch.nn.functional.cross_entropy(logits, tokens[1:])


@torch.no_grad()
def _mean_loss(network, text):
    network.eval()
    total = sum(float(_loss(network, passage)) * (len(passage) - 1) for passage in text)
    return total / sum(len(passage) - 1 for passage in text)
