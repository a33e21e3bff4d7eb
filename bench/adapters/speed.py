"""What an adapter's rounds cost, as ratios within one run. Each is the median of several turns."""

import time
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import opacus
import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from torch.utils.flop_counter import FlopCounterMode

from bench.adapters import lora
from priorchain.member.batches import stream
from priorchain.member.rounds.duties import Duties
from priorchain.priors import Bank, Prior
from priorchain.simulation.records import corpus_of

RECORDS, _BATCH, _REPEATS = 64, 16, 3


def seconds(work):
    if not torch.accelerator.is_available():
        start = time.process_time()
        work()
        return time.process_time() - start
    torch.accelerator.synchronize()
    start = time.perf_counter()
    work()
    torch.accelerator.synchronize()
    return time.perf_counter() - start


def training(kind, model, records):
    """An agent's whole turn, against one step of PEFT or Opacus on the same records."""
    examples, bank = list(stream.examples_of(model, records)), Bank.empty(*kind.schema.shape)
    same = [layer.name for layer in kind.basis.layout.layers]
    # First, since a model with an agent's hooks on it cannot be copied.
    rivals = {
        name: (_step(model, layers, examples), _step(model, layers, examples, is_private=True))
        for name, layers in [("the same layers", same), ("every linear layer", "all-linear")]
    }
    with TemporaryDirectory() as home:
        plain, private = (
            Duties.of(kind, model, home=home, **options).learner(corpus_of(records)).behaviour
            for options in (
                {"round_tokens": stream.size(examples)},
                {"epsilon": 8, "sampling_rate": 1},
            )
        )
        turn, private_turn = (lambda: plain(bank)), (lambda: private(bank))
        found = {}
        for name, (step, private_step) in rivals.items():
            found[f"over PEFT on {name}"] = _ratio(step, turn)
            found[f"private, over Opacus on {name}"] = _ratio(private_step, private_turn)
    return found | {"share of the matrix-product peak": _share_of_peak(model, turn)}


def scoring(kind, model, holdout):
    """100 dense priors, in forward passes over the same holdout."""
    chance, schema, adapted = np.random.default_rng(0), kind.schema, kind.on(model)
    signs = (chance.choice([-1, 1], schema.shape) for _ in range(100))
    priors = [Prior.from_signs(each, [1] * schema.elements) for each in signs]
    bank, packs = Bank.empty(*schema.shape), list(adapted.pack(stream.examples_of(model, holdout)))
    judges = [Duties.of(kind, model).judge(corpus_of(holdout)).judge for _ in range(_REPEATS)]
    return _ratio(
        lambda: judges.pop().score(bank, priors),
        lambda: adapted.predict(packs, torch.zeros(schema.shape)),
    )


def _ratio(one, other):
    return median(seconds(one) / seconds(other) for _ in range(_REPEATS))


def _step(model, layers, examples, *, is_private=False):
    """Set for speed: no dropout, and batches of like lengths, so that there is little padding."""
    network = lora.wrapped(model, layers).network
    optimiser = torch.optim.AdamW([p for p in network.parameters() if p.requires_grad])
    if is_private:
        network = opacus.GradSampleModule(network.train(), loss_reduction="sum")
        noise = {"noise_multiplier": 1.0, "max_grad_norm": 1.0, "loss_reduction": "sum"}
        optimiser = opacus.optimizers.DPOptimizer(optimiser, expected_batch_size=RECORDS, **noise)
    for module in network.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    ordered = sorted(examples, key=lambda one: len(one.tokens))
    batches = [_padded(ordered[at : at + _BATCH], model) for at in range(0, len(ordered), _BATCH)]

    def step():
        optimiser.zero_grad()
        for tokens, labels in batches:  # padding is on the right, so it needs no mask
            logits = network(tokens[:, :-1], use_cache=False).logits.flatten(0, 1).float()
            cross_entropy(logits, labels[:, 1:].flatten(), reduction="sum").backward()
        optimiser.step()

    return step


def _padded(examples, model):
    tokens, learned = (
        pad_sequence([torch.tensor(getattr(one, part)) for one in examples], batch_first=True)
        for part in ("tokens", "learned")
    )
    return tokens.to(model.device), tokens.where(learned, -100).to(model.device)


def _share_of_peak(model, turn):
    with FlopCounterMode(display=False) as counter:
        turn()
    side = 2_048 if model.device.type == "cpu" else 8_192
    square = torch.randn(side, side, device=model.device, dtype=model.network.dtype)
    peak = 2 * side**3 / min(seconds(lambda: square @ square) for _ in range(2 * _REPEATS))
    return counter.get_total_flops() / min(seconds(turn) for _ in range(_REPEATS)) / peak
