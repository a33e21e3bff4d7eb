"""A logit bank as the fixed biases that OpenAI-compatible servers take."""

import torch
from torch import Tensor

from priorchain.member.kinds.logits.reading import Reading
from priorchain.member.serving.portable import PortableBank
from priorchain.priors import Schema

MAX_BIAS = 100.0  # the limit of OpenAI's API
_FITTING_STEPS = 30


def logit_bias(bank: PortableBank, text: Reading, limit: int) -> dict[int, float]:
    """The fixed biases, on at most `limit` tokens, that best imitate the bank on a text.

    The best biases give each token the same total probability as the bank does. The bank's mean
    shift would not: it moves a token most where the token was unlikely anyway.
    """
    moved = text.shifted(bank.nats)
    wanted, base = moved.log_mass(), text.log_mass()
    divergence = (wanted.exp() * (wanted - base - 1) + base.exp())[:-1] * bank.nats.any(dim=0)
    columns = divergence.topk(min(limit, int((divergence > 0).sum()))).indices.sort().values
    log_probs, target = text.narrowed(columns).log_probs, moved.narrowed(columns).log_mass()
    biases = torch.zeros(len(target))
    for _ in range(_FITTING_STEPS):  # iterative scaling
        biases += target - (log_probs + biases).log_softmax(dim=1).logsumexp(dim=0)
    biases = (biases[:-1] - biases[-1]).clamp(-MAX_BIAS, MAX_BIAS)  # all other tokens stay at 0
    pairs = zip(columns.tolist(), biases.tolist(), strict=True)
    return {bank.schema.candidates[column]: round(bias, 3) for column, bias in pairs}


def as_bank(biases: dict[int, float], schema: Schema) -> Tensor:
    """The same biases as a bank[elements, candidates]: the constant element alone."""
    bank = torch.zeros(schema.shape)
    bank[0] = torch.tensor([biases.get(token, 0.0) for token in schema.candidates])
    return bank
