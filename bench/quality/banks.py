"""A logit schema's bank, as the network's rounds fill it."""

from statistics import mean

from priorchain.member.kinds.logits.fitting import Learner
from priorchain.member.kinds.logits.judge import HoldoutJudge
from priorchain.member.kinds.logits.reading import in_nats
from priorchain.priors import Bank
from priorchain.roles import offchain

ROUNDS = 12


def network(schema, background, texts, holdouts, min_documents):
    """The bank, and the mean size of a prior."""
    learners = [Learner(text, background, min_documents) for text in texts]
    judges = [HoldoutJudge(holdout, schema.rules.probe) for holdout in holdouts]
    rounds = list(offchain.play(Bank.empty(*schema.shape), learners, judges, schema.rules, ROUNDS))
    sizes = [len(prior.data) for round in rounds for prior in round.priors if prior]
    return in_nats(rounds[-1].bank), mean(sizes)
