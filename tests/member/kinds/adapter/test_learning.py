from dataclasses import replace

import numpy as np
import pytest
import torch

from priorchain import attach
from priorchain.aggregation import dequantize
from priorchain.chain.parameters import Parameters
from priorchain.member.batches import stream
from priorchain.member.batches.examples import Example
from priorchain.member.kinds.adapter import learning
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.design import design_schema
from priorchain.member.kinds.adapter.drift import Drift
from priorchain.member.kinds.adapter.judging import (
    BEST_SCORE,
    DRIFT_WEIGHT,
    HoldoutJudge,
    chance_score,
    in_units,
)
from priorchain.member.kinds.adapter.learning import Learner
from priorchain.member.kinds.adapter.optimiser import FIRST_STEP
from priorchain.member.models.language_model import LanguageModel
from priorchain.priors import MICRO, Bank, Prior
from priorchain.priors.voting import STRENGTHS, quality
from priorchain.roles import offchain
from priorchain.simulation import tickets


def plain_loss(network, examples):
    """By transformers' own loss, one example at a time."""
    total = 0
    for one in examples:
        tokens = torch.tensor([one.tokens])
        labels = tokens.where(torch.tensor([one.learned]), -100)
        total += network(tokens, labels=labels).loss * sum(one.learned)
    return float(total) / sum(sum(one.learned) for one in examples)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "config", "packs"),
    [
        ("llama", {}, 1),
        ("gpt2", {}, 1),
        ("gemma2", {}, 1),
        ("mistral", {"sliding_window": 4}, 12),
        ("bloom", {}, 12),
    ],
)
def test_packed_examples_have_the_loss_of_their_answers_alone(adapt, family, config, packs):
    model, examples, bank = adapt(family, **config)
    bank = replace(bank, strength=10)
    with AdaptedModel(model, bank.basis) as adapted:
        packed = list(adapted.pack(examples[:12]))
        loss = adapted.predict(packed, bank.nats).loss()
    assert len(packed) == packs
    assert loss != pytest.approx(plain_loss(model.network, examples[:12]), abs=2e-4)
    with attach(model.network, bank):
        assert loss == pytest.approx(plain_loss(model.network, examples[:12]), abs=2e-5)


def test_a_long_shared_prompt_is_read_once(adapt):
    model, _, bank = adapt()
    marks = (False,) * 1_001 + (True,)
    chats = [Example((*[5] * 1_000, 10 + n, 7), marks, True) for n in range(20)]
    (pack,) = AdaptedModel(model, bank.basis).pack(chats)
    assert len(pack.tokens) == 1_020


def test_the_gradient_is_the_slope_of_the_loss(adapt):
    model, examples, bank = adapt()
    adapted = AdaptedModel(model, bank.basis)
    packs = list(adapted.pack(examples))
    _, gradient = adapted.gradient(packs, bank.nats)
    step = 0.01 * gradient.sign()
    ahead, behind = (adapted.predict(packs, bank.nats + way * step).loss() for way in (1, -1))
    assert (ahead - behind) / 2 == pytest.approx(float((gradient * step).sum()), rel=0.02)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_learns_what_a_cpu_does(adapt):
    model, examples, made = adapt()
    directions = [
        Learner(AdaptedModel(copy, made.basis), stream.Stream(examples)).direction(made.bank)
        for copy in (model, LanguageModel(model.id, "cuda"))
    ]
    assert (directions[0].sign() == directions[1].sign()).float().mean() > 0.99


def test_a_judge_scores_by_agreement_and_measures_the_best_strength(adapt):
    model, examples, made = adapt()
    adapted, bank = AdaptedModel(model, made.basis), Bank.empty(*made.schema.shape)
    judge, scales = HoldoutJudge(adapted, examples), [300_000] * made.schema.elements
    right = judge.descent(bank).sign().int().numpy()
    priors = [Prior.from_signs(signs, scales) for signs in (right, -right, 0 * right)]
    assert judge.score(bank, priors) == [BEST_SCORE, -BEST_SCORE, 0]
    assert quality(-BEST_SCORE) < Parameters().harmful_quality <= quality(-BEST_SCORE // 2)

    packs, step = list(adapted.pack(examples)), dequantize(priors[0])
    losses = [adapted.predict(packs, step * quarters / 4).loss() for quarters in (0, *STRENGTHS)]
    true = [round((losses[0] - loss) * MICRO) for loss in losses[1:]]
    gains = judge.appraise(bank, priors[0])
    assert max(gains) == pytest.approx(true[gains.index(max(gains))], abs=5)
    assert max(gains) > 0.95 * max(true) > 0


def test_the_signal_for_pay_lies_between_random_signs_and_work_on_other_labels(model):
    task, chance = tickets.deal(2, 1, seed=100), np.random.default_rng(0)
    sample, holdout, text = (
        list(stream.examples_of(model, records))
        for records in (task.sample, task.holdouts[0], task.members[1])
    )
    schema, basis = design_schema(model, "pay", sample)
    bank, scales = Bank.empty(*schema.shape), [1] * schema.elements
    noise = [Prior.from_signs(chance.choice([-1, 1], schema.shape), scales) for _ in range(200)]
    with AdaptedModel(model, basis) as adapted:
        work = Learner(adapted, stream.Stream(text))(bank)
        earned, *guessed = HoldoutJudge(adapted, holdout).score(bank, [work, *noise])
    assert 3.5 * np.std(guessed) < chance_score(basis.layout.positions) < abs(earned)


def test_rounds_lower_the_loss_and_general_text_holds_its_own_ground(adapt, monkeypatch):
    monkeypatch.setattr(learning, "GENERAL_WEIGHT", 30)
    model, examples, made = adapt()
    other = [Example((9, 30 + n, 8, 12), (False, False, True, True), False) for n in range(8)]
    empty = Bank.empty(*made.schema.shape)

    def learn(general):
        with AdaptedModel(model, replace(made.basis, general=tuple(general))) as adapted:
            agents = [Learner(adapted, stream.Stream(examples[n::4])) for n in range(3)]
            judge, rules = (
                HoldoutJudge(adapted, examples[3::4]),
                replace(made.schema.rules, min_gain=1),
            )
            end = offchain.final_bank(offchain.play(empty, agents, [judge], rules, 12, patience=12))
            own, rest = (list(adapted.pack(text)) for text in (examples, other))
            gain = (
                adapted.predict(own, in_units(empty)).loss()
                - adapted.predict(own, in_units(end)).loss()
            )
            drift = [
                adapted.gradient(rest, in_units(b), towards=in_units(empty))[0]
                for b in (empty, end)
            ]
            return gain, drift[1] - drift[0]

    (free_gain, free_drift), (held_gain, held_drift) = learn([]), learn(other)
    assert min(free_gain, held_gain) > 0.02
    assert held_drift < 0.8 * free_drift


def test_a_validator_charges_a_step_for_its_drift_on_ordinary_chats(adapt):
    model, examples, made = adapt()
    other = [Example((9, 30 + n, 8, 12), (False, False, True, True), False) for n in range(8)]
    empty, step = Bank.empty(*made.schema.shape), made.nats

    def gains(general):
        with AdaptedModel(model, replace(made.basis, general=tuple(general))) as adapted:
            return HoldoutJudge(adapted, examples[:8]).appraise_step(empty, step)

    with AdaptedModel(model, made.basis) as adapted:
        drift = Drift(adapted, other)
        cost = DRIFT_WEIGHT * (drift.at(step) - drift.at(0 * step)) * MICRO
    whole = STRENGTHS.index(4)
    assert cost > 1_000
    assert gains([])[whole] - gains(other)[whole] == pytest.approx(cost, rel=0.01)


def test_an_agent_looks_past_an_aggregate_that_was_rejected(adapt):
    model, examples, made = adapt()
    adapted, bank = AdaptedModel(model, made.basis), Bank.empty(*made.schema.shape)

    def second_prior(aggregate_scale):
        learner = Learner(adapted, stream.Stream(examples), stream.size(examples))
        signs = learner(bank).signs()
        if aggregate_scale:
            learner.observe(Prior.from_signs(signs, [aggregate_scale] * len(signs)))
        return learner(bank)

    assert second_prior(None) != second_prior(1) == second_prior(10**6)


def test_a_restarted_agent_reads_on_and_rests_only_after_all_of_its_text(adapt, tmp_path):
    model, examples, made = adapt()
    adapted, bank = AdaptedModel(model, made.basis), Bank.empty(*made.schema.shape)

    def start(text=examples):
        return Learner(adapted, stream.Stream(text), stream.size(text) // 3, tmp_path / "state")

    first = start()
    first(bank), first(bank)
    assert first.state.step < FIRST_STEP  # since the first round was rejected
    second = start()
    assert second.state == first.state
    assert not second.is_exhausted(100)
    second(bank), second(bank)
    assert (second.is_exhausted(7), second.is_exhausted(8)) == (False, True)
    assert start(examples[1:]).state.tokens_read == 0
