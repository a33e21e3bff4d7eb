"""Two ways to fill a schema's bank: by the network's rounds, and from the pooled raw text."""

from statistics import mean

import torch

from priorchain.aggregation import quantize
from priorchain.lab.offchain import Referee
from priorchain.model.logits.fitting import Learner
from priorchain.model.logits.reading import Reading

ROUNDS = 12
_MOMENTUM, _DAMPING, _MAX_STEPS = 0.8, 10, 120


def network(schema, background, texts, holdouts, min_documents):
    """The bank, and the mean size of a prior."""
    learners = [Learner(text, background, min_documents) for text in texts]
    referee, bank, sizes = Referee(holdouts, schema.rules), torch.zeros(schema.shape), []
    for _ in range(ROUNDS):
        priors = [quantize(learner.step(bank)) for learner in learners]
        sizes += [len(prior.data) for prior in priors]
        step = referee.step(bank, priors)
        if not step.any():
            break
        bank += step
    return bank, mean(sizes)


def pooled(schema, texts, holdouts, rate, columns=None):
    """Full precision, with momentum, for as long as the holdouts gain.

    It has no privacy guard and pays no heed to general text. `columns` limits the tokens it moves.
    """
    columns = torch.arange(schema.shape[1]) if columns is None else columns
    texts, holdout = [t.narrowed(columns) for t in texts], Reading.join(holdouts).narrowed(columns)
    bank, velocity = torch.zeros(2, schema.elements, len(columns))
    best, best_gain, best_step = bank, 0.0, 0
    for step in range(1, _MAX_STEPS):
        gradient, curvature = map(
            sum, zip(*(t.shifted(bank).derivatives() for t in texts), strict=True)
        )
        velocity = _MOMENTUM * velocity + gradient / (curvature + _DAMPING).sqrt()
        bank = bank + rate * velocity
        if (gain := holdout.gains(bank)[0]) > best_gain:
            best, best_gain, best_step = bank, gain, step
        elif step > best_step + 5:
            break
    return torch.zeros(schema.shape).index_copy(1, columns, best), best_gain
