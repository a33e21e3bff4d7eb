"""What a member would gain alone, as a guide to whether there is anything to gain at all.

Half of the text fits, a quarter appraises and a quarter tests. With no bank to start from, part of
the text first stands in for the public sample of a schema that goes nowhere.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from itertools import accumulate, chain

import torch

from priorchain.member.batches import stream
from priorchain.member.corpus import Corpus
from priorchain.member.kinds.adapter import design as adapter_design
from priorchain.member.kinds.adapter import judging, learning
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.private_learning import PrivateLearner
from priorchain.member.kinds.interface import Progress
from priorchain.member.kinds.logits import design
from priorchain.member.kinds.logits.evaluation import compare, deal
from priorchain.member.kinds.logits.fitting import Background, Learner
from priorchain.member.kinds.logits.judge import HoldoutJudge
from priorchain.member.kinds.logits.kind import background, read, scan
from priorchain.member.kinds.logits.reader import PassageReader
from priorchain.member.kinds.logits.reading import Reading
from priorchain.member.measures import answers
from priorchain.member.measures.comparison import Comparison
from priorchain.member.measures.measurement import Answers, Measurement
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.privacy.budgets import Plan
from priorchain.member.privacy.mechanism import Mechanism, calibrate
from priorchain.member.privacy.units import count_units, sampler_of
from priorchain.member.serving.portable import PortableBank
from priorchain.priors import MICRO, Bank, Rules
from priorchain.roles import Behaviour, offchain
from priorchain_ledger import Reason, Rejected

MIN_TOKENS_TO_FIT = 1_000

_SAMPLE_SHARE = 0.3
_ROUNDS, _PRIVATE_ROUNDS = 12, 20
_SIMULATED_RATE = 0.25
_NO_GATE = Rules(min_quality=0)  # a member alone has nobody to keep out
_MIN_DOCUMENTS = 32  # so that the test has enough for an interval
_APPRAISED_TOKENS = 1_000  # each round reads them several times


@dataclass(frozen=True)
class PrivacySetting:
    plan: Plan
    members: int  # who each have as many units like these, and add noise of their own


def for_logits(
    model: LanguageModel,
    bank: PortableBank | None,
    text: Corpus,
    max_tokens: int,
    progress: Progress,
) -> Measurement:
    passages = scan(model, text, max_tokens, progress)
    if bank:
        reader = PassageReader(model, bank.schema, bank.basis)
        reading = read(reader, passages, progress).shifted(bank.nats)
    else:
        passages.sort(key=lambda passage: passage.document)
        *ends, tokens = accumulate(map(len, passages), initial=0)
        _require(tokens, 2 * MIN_TOKENS_TO_FIT)
        cut = bisect_left(ends, _SAMPLE_SHARE * tokens)
        sample, rest = passages[:cut], passages[cut:]
        total = sum(map(len, sample)) + design.general_tokens(sample)
        with progress("Designing a private schema", total) as advance:
            reader = PassageReader(
                model, *design.design_schema(model, "local", sample, on_tokens=advance)
            )
        reading = read(reader, rest, progress)
    return Measurement(len(reading), on_reading(reading, background(reader, progress)), None)


def on_reading(text: Reading, background: Background) -> Comparison:
    if len(text) < MIN_TOKENS_TO_FIT:
        cause = f"fitting needs {MIN_TOKENS_TO_FIT} tokens, and has only {len(text)}"
        raise Rejected(Reason.BAD_FILE, cause)
    own, holdout, test = deal(text, (2, 1, 1))
    empty = Bank.empty(text.features.shape[1], text.log_probs.shape[1] - 1)

    def fit(guard: int) -> Bank:
        agent, judge = Learner(own, background, guard), HoldoutJudge(holdout, _NO_GATE.probe)
        return offchain.final_bank(offchain.play(empty, [agent], [judge], _NO_GATE, _ROUNDS))

    # Alone, the privacy guard also keeps out noise. With few documents it leaves too little.
    best = min(map(fit, (1, 2)), key=lambda bank: holdout.with_bank(bank).loss())
    return compare(test, test.with_bank(best))


def for_adapter(
    model: LanguageModel,
    bank: PortableBank | None,
    text: Corpus,
    max_tokens: int,
    progress: Progress,
    privately: PrivacySetting | None = None,
) -> Measurement:
    documents = stream.scan(model, text, max_tokens, progress)
    _require(stream.size(chain(*documents)), MIN_TOKENS_TO_FIT + adapter_design.MIN_SAMPLE_TOKENS)
    if len(documents) < _MIN_DOCUMENTS:
        documents = [[example] for example in chain(*documents)]
    if len(documents) < 4:
        raise Rejected(Reason.BAD_FILE, "an estimate needs at least 4 records: see --max-tokens")
    fitted = [*documents[0::4], *documents[1::4]]
    own = [*chain(*fitted)]
    holdout, test = stream.first([*chain(*documents[2::4])], _APPRAISED_TOKENS), documents[3::4]
    if bank:
        basis = bank.basis
        start = Bank((bank.nats * MICRO).round().to(torch.int64).numpy())
    else:
        with progress("Designing a private schema", stream.size(own)) as advance:
            schema, basis = adapter_design.design_schema(model, "local", own, on_tokens=advance)
        start = Bank.empty(*schema.shape)
    rules, tested = replace(adapter_design.RULES, min_quality=0), [*chain(*test)]
    rounds = min(privately.plan.releases, _PRIVATE_ROUNDS) if privately else _ROUNDS
    with AdaptedModel(model, basis) as adapted, progress("Fitting", rounds) as advance:
        agent: Behaviour
        if privately:
            mechanism = _stand_in(privately, rounds, len(fitted), count_units(text.records()))
            agent = PrivateLearner(adapted, sampler_of(fitted), lambda: mechanism)
        else:
            agent = learning.Learner(adapted, stream.Stream(own), 2 * stream.size(own) // rounds)
        judge = judging.HoldoutJudge(adapted, holdout)
        for round in offchain.play(start, [agent], [judge], rules, rounds, patience=rounds):
            end = round.bank
            advance(1)
        before, after = (
            adapted.predict(adapted.pack(tested), judging.in_units(one)) for one in (start, end)
        )
    learned = sum(sum(example.learned) for example in chain(*documents))
    loss = answers.compare(test, before, after)
    return Measurement(learned, loss, Answers.of(tested, before, after))


def _stand_in(privately: PrivacySetting, rounds: int, fitted: int, units: int) -> Mechanism:
    """Noise that is as large beside the few `fitted` records as the real noise beside all units."""
    plan = privately.plan
    real = calibrate(plan.epsilon, plan.delta, rounds, plan.sampling_rate)
    signal = plan.sampling_rate * units * math.sqrt(privately.members)
    return Mechanism(real.noise_multiplier * _SIMULATED_RATE * fitted / signal, _SIMULATED_RATE)


def _require(tokens: int, least: int) -> None:
    if tokens < least:
        raise Rejected(
            Reason.BAD_FILE, f"the text has {tokens} tokens, and an estimate needs {least}"
        )
