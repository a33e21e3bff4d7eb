"""The network's adapter, by the chain's arithmetic, and federated averaging of the same LoRA."""

from itertools import cycle

import torch

from bench.quality.corpora import load
from priorchain.chain.parameters import Parameters
from priorchain.member.batches import stream
from priorchain.member.kinds.adapter import AdapterDesign
from priorchain.member.kinds.adapter.judging import in_units
from priorchain.member.kinds.adapter.kind import AdapterKind
from priorchain.member.kinds.adapter.learning import usual_round_tokens
from priorchain.member.progress import logged
from priorchain.member.rounds.duties import Duties
from priorchain.priors import Bank
from priorchain.roles import offchain
from priorchain.simulation import attacks
from priorchain.simulation.records import corpus_of

ROUNDS = 30
HOSTILE = 3  # of 10
_LOCAL_STEPS, _SERVER_MOMENTUM = 2, 0.6


_designs = {}


def designed(task):
    """The task's schema, as `schema create` designs it, and the model that it is for."""
    model = load(task.model_id)
    if task.name not in _designs:
        sample = corpus_of(task.sample)
        _designs[task.name] = AdapterKind.design(model, "bench", sample, AdapterDesign(), logged)
    return _designs[task.name], task.model()


def participants(task, *, honest=None, attack_names=()):
    """Agents, judges, and how many agents are honest. Those after the `honest` attack, or leave."""
    duties = Duties.of(*designed(task))
    learners = [duties.learner(corpus_of(text)).behaviour for text in task.agents]
    agents = learners[:honest]
    count = len(agents)
    for learner, name in zip(learners[count:], cycle(attack_names), strict=False):
        agents.append(attacks.Corrupted(learner, attacks.ATTACKS[name], name))
    return agents, [duties.judge(corpus_of(holdout)).judge for holdout in task.holdouts], count


def play(kind, agents, judges, honest):
    """The bank's values, and figures of the rounds."""
    schema = kind.schema
    empty, accepted, qualities = Bank.empty(*schema.shape), 0, []
    for round in offchain.play(empty, agents, judges, schema.rules, ROUNDS, patience=ROUNDS):
        accepted += round.quarters > 0
        qualities += round.qualities[:honest]
    return in_units(round.bank), {
        "accepted rounds": accepted,
        "honest bonds burned": sum(q < Parameters().harmful_quality for q in qualities),
        "honest priors gated": sum(q < schema.rules.min_quality for q in qualities),
        "bytes of a prior": len(round.priors[0].data),
        "bytes of a float32 update": 4 * kind.basis.layout.positions,
    }


def federated_average(task, adapted, rate):
    """Each round reads what the network's does: local Adam steps, then a mean with momentum."""
    texts = [stream.Stream(task.examples(text)) for text in task.agents]
    cursors = [b""] * len(texts)
    values, velocity = torch.zeros(2, *adapted.basis.layout.shape)
    for number in range(ROUNDS):
        changes = []
        for at, text in enumerate(texts):
            examples, cursors[at] = text.take(cursors[at], usual_round_tokens(text))
            local = values.clone()
            optimiser = torch.optim.Adam([local], rate * 0.15 ** (number / ROUNDS))
            for step in range(_LOCAL_STEPS):
                packs = list(adapted.pack(examples[step::_LOCAL_STEPS]))
                _, local.grad = adapted.gradient(packs, local)
                optimiser.step()
            changes.append(local - values)
        velocity = _SERVER_MOMENTUM * velocity + torch.stack(changes).mean(dim=0)
        values = values + velocity
    return values
