"""What one member's records would gain in an adapter schema."""

import math
from dataclasses import replace
from itertools import chain

import torch
from torch import Tensor

from priorchain.member.batches import stream
from priorchain.member.kinds.adapter import design
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.basis import Basis
from priorchain.member.kinds.adapter.free_judging import FreeJudge
from priorchain.member.kinds.adapter.judging import HoldoutJudge, in_units
from priorchain.member.kinds.adapter.learning import Learner
from priorchain.member.kinds.adapter.private_learning import PrivateLearner
from priorchain.member.kinds.interface import Probe
from priorchain.member.measures import answers
from priorchain.member.measures.measurement import (
    MIN_TOKENS_TO_FIT,
    Answers,
    Measurement,
    require_tokens,
)
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.privacy.budgets import Plan
from priorchain.member.privacy.counting import count_units
from priorchain.member.privacy.curator import Curator, Simulated
from priorchain.member.privacy.mechanism import Mechanism, calibrate
from priorchain.member.privacy.units import sampler_of
from priorchain.priors import MICRO, Bank
from priorchain.roles import Behaviour, Judge, offchain
from priorchain_ledger import Reason, Rejected

_ROUNDS, _PRIVATE_ROUNDS = 12, 20
_SIMULATED_RATE = 0.25
_NO_GATE = replace(design.RULES, min_quality=0)  # a member alone has nobody to keep out
_MIN_DOCUMENTS = 32  # so that the test has enough for an interval
_APPRAISED_TOKENS = 1_000  # each round reads them several times


def estimate(
    model: LanguageModel, probe: Probe, start: tuple[Basis, Tensor] | None = None
) -> Measurement:
    """From a schema's basis and the values of its bank, or else from a schema of its own."""
    documents = _documents(model, probe)
    fitted, test = [*documents[0::4], *documents[1::4]], documents[3::4]
    own, tested = [*chain(*fitted)], [*chain(*test)]
    holdout = stream.first([*chain(*documents[2::4])], _APPRAISED_TOKENS)
    if start is None:
        with probe.progress("Designing a local schema", stream.size(own)) as advance:
            schema, basis = design.design_schema(
                model, "local", own, for_noise=probe.plan is not None, on_tokens=advance
            )
        start = basis, torch.zeros(schema.shape)
    basis, values = start
    first = last = Bank((values * MICRO).round().to(torch.int64).numpy())
    rounds = min(probe.plan.releases, _PRIVATE_ROUNDS) if probe.plan else _ROUNDS
    with AdaptedModel(model, basis) as adapted, probe.progress("Fitting", rounds) as advance:
        agent: Behaviour
        judge: Judge
        if probe.plan:
            mechanism = _stand_in(probe.plan, probe, rounds, len(fitted))
            curator = Curator(sampler_of(fitted), Simulated(mechanism, rounds))
            agent = PrivateLearner(adapted, curator)
            judge = FreeJudge(agent, _NO_GATE.min_gain)
        else:
            agent = Learner(adapted, stream.Stream(own), 2 * stream.size(own) // rounds)
            judge = HoldoutJudge(adapted, holdout)
        for round in offchain.play(first, [agent], [judge], _NO_GATE, rounds, patience=rounds):
            last = round.bank
            advance(1)
        before = adapted.predict(adapted.pack(tested), in_units(first))
        after = adapted.predict(adapted.pack(tested), in_units(last))
    learned = sum(sum(example.learned) for example in chain(*documents))
    loss = answers.compare(test, before, after)
    return Measurement(learned, loss, Answers.of(tested, before, after))


def _documents(model: LanguageModel, probe: Probe) -> list[stream.DocumentExamples]:
    documents = stream.scan(model, probe.text, probe.max_tokens, probe.progress)
    require_tokens(stream.size(chain(*documents)), MIN_TOKENS_TO_FIT + design.MIN_SAMPLE_TOKENS)
    if len(documents) < _MIN_DOCUMENTS:
        documents = [[example] for example in chain(*documents)]
    if len(documents) < 4:
        raise Rejected(Reason.BAD_FILE, "an estimate needs at least 4 records: see --max-tokens")
    return documents


def _stand_in(plan: Plan, probe: Probe, rounds: int, fitted: int) -> Mechanism:
    """Noise that is as large beside the few `fitted` records as the real noise beside all units."""
    real = calibrate(plan.epsilon, plan.delta, rounds, plan.sampling_rate)
    signal = plan.sampling_rate * count_units(probe.text.records()) * math.sqrt(probe.members)
    return Mechanism(real.noise_multiplier * _SIMULATED_RATE * fitted / signal, _SIMULATED_RATE)
