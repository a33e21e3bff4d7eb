import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from priorchain.chain.parameters import Parameters
from priorchain.member.corpus import Corpus
from priorchain.member.kinds.adapter import private_learning
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.free_judging import FreeJudge
from priorchain.member.kinds.adapter.judging import HoldoutJudge
from priorchain.member.kinds.adapter.private_judging import PrivateJudge
from priorchain.member.kinds.adapter.private_learning import PrivateLearner
from priorchain.member.privacy.budgets import Budget, Plan
from priorchain.member.privacy.counting import count_units
from priorchain.member.privacy.curator import Curator, Simulated
from priorchain.member.privacy.mechanism import Mechanism
from priorchain.member.privacy.units import Units, sampler_of
from priorchain.priors import Bank, Prior
from priorchain.priors.voting import STRENGTHS, quality
from priorchain_ledger import Rejected

pytestmark = pytest.mark.slow

EXACT = Mechanism(noise_multiplier=0.0, sampling_rate=1.0)


def curator(examples, mechanism=EXACT, releases=1_000):
    return Curator(sampler_of([[one] for one in examples]), Simulated(mechanism, releases))


@pytest.mark.parametrize("family", ["llama", "gpt2", "bloom"])
def test_one_pass_gives_each_example_the_gradient_that_it_has_alone(adapt, family):
    model, examples, bank = adapt(family)
    adapted, some = AdaptedModel(model, bank.basis), examples[:25]
    for example, found in zip(some, adapted.each_gradient(some, bank.nats), strict=True):
        _, mean = adapted.gradient(list(adapted.pack([example])), bank.nats)
        summed = sum(example.learned) * mean.ravel()[: len(found)]
        assert (found - summed).norm() < 1e-3 * summed.norm()


def test_an_example_that_overflows_leaves_the_others_as_they_are(adapt):
    model, examples, bank = adapt()
    adapted = AdaptedModel(model, bank.basis)
    (before,) = adapted.each_gradient(examples[:1], bank.nats)
    model.network.get_input_embeddings().weight[191] = torch.inf
    broken = replace(examples[1], tokens=(191, *examples[1].tokens[1:]))
    bad, after = adapted.each_gradient([broken, examples[0]], bank.nats)
    assert (bad.isfinite().all(), torch.allclose(after, before)) == (True, True)


def test_a_unit_of_many_records_moves_the_sum_by_one_at_most(adapt):
    model, examples, bank = adapt()
    adapted, others = AdaptedModel(model, bank.basis), [[one] for one in examples[:10]]
    without, added = (
        Curator(sampler_of(units), Simulated(EXACT, 1)).release(
            bank.basis.layout.positions,
            lambda some: adapted.each_gradient(some, bank.nats),
            lambda gradient: 1e6 * gradient.numpy(),
        )
        for units in (others, [*others[:5], examples[10:], *others[5:]])
    )
    assert np.linalg.norm(added.total - without.total) == pytest.approx(1, abs=1e-4)


def test_whether_an_agent_sends_and_at_what_scale_depends_on_its_budget_alone(adapt):
    model, examples, made = adapt()
    adapted = AdaptedModel(model, made.basis)
    for text in ([], examples):
        learner = PrivateLearner(adapted, curator(text, Mechanism(1.0, 0.1), releases=4))
        *priors, after = (learner(made.bank) for _ in range(5))
        assert ({one.nonzeros for one in priors}, after) == ({made.bank.values.size}, None)
        steps = [
            round(1e6 * private_learning.scheduled_step(made.basis.layout, n / 4))
            for n in (1, 2, 3, 4)
        ]
        assert [set(one.scales) for one in priors] == [{step} for step in steps]
        assert steps[1] > steps[2] > steps[3] > 0


def test_an_agent_votes_with_its_own_release_and_spends_no_more(adapt):
    model, examples, made = adapt()
    adapted, bank = AdaptedModel(model, made.basis), Bank.empty(*made.schema.shape)
    learner = PrivateLearner(adapted, spending := curator(examples))
    own, judge = learner(bank), FreeJudge(learner, min_gain=100)
    inverted = Prior.from_signs(-own.signs(), own.scales)
    good, bad = judge.score(bank, [own, inverted])
    assert good > 1_000 > 0 > bad
    strengths = [
        [q for q, gain in zip(STRENGTHS, judge.appraise(bank, one), strict=True) if gain]
        for one in (Prior.from_signs(own.signs(), times * own.scales) for times in (1, 2, 100))
    ]
    assert (strengths, spending.allowance.drawn) == ([[4], [2], []], 1)


def test_a_private_judge_ranks_as_a_plain_one_and_its_noise_burns_no_bond(adapt):
    model, examples, made = adapt()
    adapted, bank = AdaptedModel(model, made.basis), Bank.empty(*made.schema.shape)
    right = HoldoutJudge(adapted, examples).descent(bank).sign().int().numpy()
    priors = [Prior.from_signs(s, [10_000] * len(s)) for s in (right, -right, 0 * right)]
    exact = PrivateJudge(adapted, curator(examples))
    good, bad, nothing = exact.score(bank, priors)
    assert (good > 1_000, bad, nothing) == (True, -good, 0)
    assert min(exact.appraise(bank, priors[0])) > 0 > max(exact.appraise(bank, priors[1]))

    noisy = PrivateJudge(adapted, curator(examples[:2], Mechanism(50.0, 1.0)))
    scores = [score for _ in range(100) for score in noisy.score(bank, [priors[0]] * 10)]
    assert len(set(scores)) > 100
    assert quality(min(scores)) >= made.schema.rules.min_quality > Parameters().harmful_quality
    spent = PrivateJudge(adapted, curator(examples, releases=0))
    assert (spent.score(bank, priors), spent.appraise(bank, priors[0])) == (None, None)


def test_records_are_grouped_by_their_unit_however_it_is_spelt(adapt, tmp_path):
    model, file = adapt()[0], tmp_path / "rows.jsonl"

    def read(customers, name="a"):
        rows = [{"text": f"one two {n}", "customer": who} for n, who in enumerate(customers)]
        file.write_text("\n".join(map(json.dumps, rows * 2)))
        budget = Budget(tmp_path, Plan(name, 1, 1e-5, 1, 1, "customer"))
        text = Corpus.find([file], unit_field="customer")
        return Units(model, text.records(), budget, text.tally)

    units = read(["Ann", " ann", 7, "7", 7.0, "7.0", "Bob"])
    assert units.count == count_units(Corpus.find([file], unit_field="customer").records()) == 3
    owners = [unit for unit, _ in units.sample(lambda: True)]
    assert sorted(map(owners.count, set(owners))) == [1, 2, 4]
    later = read(["Bob", "Cy"], "b")
    assert (later.count, later.left_out, len(list(later.sample(lambda: True)))) == (1, 1, 1)
    with pytest.raises(Rejected, match="line 2 has no 'customer'"):
        read(["Ann", None])


def test_a_file_of_text_stays_with_its_budget_as_it_grows(adapt, tmp_path):
    model, file = adapt()[0], tmp_path / "notes.txt"

    def count(name):
        text = Corpus.find([file], is_private=True)
        return Units(model, text.records(), Budget(tmp_path, Plan(name, 1, 1e-5, 1, 1)), text.tally)

    for lines in (1, 2, 3):
        file.write_text("one two three\n" * lines)
        order = "ab" if lines == 1 else "ba"
        assert {name: count(name).count for name in order} == {"a": 1, "b": 0}
