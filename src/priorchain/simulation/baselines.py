"""What the same text gives without the network, at full precision."""

import random
from collections.abc import Sequence

import torch
from torch import Tensor

from priorchain.member.batches.examples import Example
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.logits import scoring
from priorchain.member.kinds.logits.fitting import damping
from priorchain.member.kinds.logits.reading import Reading
from priorchain.priors import Rules, Schema
from priorchain.roles.offchain import chosen_quarters

_STEP = 0.006
_MOMENTUM, _DAMPING, _MAX_STEPS = 0.8, 10, 120
_ADAM_RATE, _BATCH = 0.004, 8


def train_adapter(
    adapted: AdaptedModel, examples: Sequence[Example], passes: int, start: Tensor | None = None
) -> Tensor:
    """The schema's own LoRA, trained by Adam at a rate that falls to 0."""
    chance = random.Random(0)
    values = torch.zeros(adapted.basis.layout.shape) if start is None else start.clone()
    order = [example for _ in range(passes) for example in chance.sample(examples, len(examples))]
    optimiser = torch.optim.Adam([values])
    for at in range(0, len(order), _BATCH):
        optimiser.param_groups[0]["lr"] = _ADAM_RATE * min(1, 2 * (1 - at / len(order)))
        _, values.grad = adapted.gradient(list(adapted.pack(order[at : at + _BATCH])), values)
        optimiser.step()
    return values


def appraised_strength(holdouts: Sequence[Reading], step: Tensor, rules: Rules) -> float:
    """Zero if the validators would reject it."""
    return chosen_quarters([scoring.appraise(holdout, step) for holdout in holdouts], rules) / 4


def fit_in_rounds(text: Reading, holdouts: list[Reading], schema: Schema, rounds: int) -> Tensor:
    """A bank in nats, at the network's effort: a round is one gradient and one appraisal.

    The step is the gradient in standard errors, which beats both the 1-bit prior and the Newton
    step: a baseline should be hard to beat.
    """
    bank = torch.zeros(schema.shape)
    for _ in range(rounds):
        gradient, curvature = text.shifted(bank).derivatives()
        step = _STEP * gradient / (curvature + damping(text)).sqrt()
        shifted = [holdout.shifted(bank) for holdout in holdouts]
        if not (strength := appraised_strength(shifted, step, schema.rules)):
            break
        bank += step * strength
    return bank


def fit_to_convergence(
    schema: Schema,
    texts: list[Reading],
    holdouts: list[Reading],
    rate: float,
    columns: Tensor | None = None,
) -> Tensor:
    """A bank in nats, by momentum, for as long as the holdouts gain.

    It has no privacy guard and pays no heed to general text. `columns` limits the tokens it moves.
    """
    columns = torch.arange(schema.shape[1]) if columns is None else columns
    texts, holdout = [t.narrowed(columns) for t in texts], Reading.join(holdouts).narrowed(columns)
    bank, velocity = torch.zeros(2, schema.elements, len(columns))
    best, best_gain, best_step = bank, 0.0, 0
    for step in range(1, _MAX_STEPS):
        gradient, curvature = sum(torch.stack(t.shifted(bank).derivatives()) for t in texts)  # type: ignore[misc]
        velocity = _MOMENTUM * velocity + gradient / (curvature + _DAMPING).sqrt()
        bank = bank + rate * velocity
        if (gain := holdout.gains(bank)[0]) > best_gain:
            best, best_gain, best_step = bank, gain, step
        elif step > best_step + 5:
            break
    return torch.zeros(schema.shape).index_copy(1, columns, best)
