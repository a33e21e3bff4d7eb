"""What the bank costs, as ratios within one run."""

import time
from statistics import median

import torch

from bench.quality import studies
from bench.quality.corpora import NEW_CODE
from priorchain.member.kinds.logits.fitting import Learner
from priorchain.member.kinds.logits.judge import HoldoutJudge
from priorchain.member.serving.attachment import Attachment
from priorchain.member.serving.portable import PortableBank
from priorchain.priors import Bank


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def decoding(setting, steps=600):
    """Single steps with the key-value cache, with and without a full bank in turn."""
    reader, *_ = studies.read_texts(setting, 0)
    network, values = reader.model.network, torch.randint(1, 1_000, reader.schema.shape)
    bank = PortableBank(reader.schema, reader.basis.encode(), Bank(values.numpy()), 1)
    cache, token = network(torch.arange(64)[None]).past_key_values, torch.tensor([[7]])

    def step():
        taken = seconds(lambda: network(token, past_key_values=cache))
        cache.crop(-1)
        return taken

    ratios = []
    for _ in range(steps // 4):
        with Attachment(network, bank):
            step()  # attaching runs the model, and disturbs the caches
            slower = step()
        step()
        ratios.append(slower / step())
    return median(ratios) - 1


def scoring(min_documents):
    """100 honest priors, against the model's own pass over the same holdout."""
    reader, background, holdouts, agents, _ = studies.read_texts(NEW_CODE, 0)
    bank, passages = Bank.empty(*reader.schema.shape), NEW_CODE.deal(0).holdouts[0]
    priors = [Learner(text, background, min_documents)(bank) for text in agents] * 10
    return median(
        seconds(lambda: HoldoutJudge(holdouts[0], reader.schema.rules.probe).score(bank, priors))
        / seconds(lambda: sum(1 for _ in reader.model.read(passages)))
        for _ in range(3)
    )
