"""What a member's learner and judge do with no option but ε: the figures in the manual."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from prv_accountant import PoissonSubsampledGaussianMechanism, PRVAccountant

from priorchain.member.batches import stream
from priorchain.member.batches.examples import Example
from priorchain.member.corpus import Corpus
from priorchain.member.kinds.adapter import private_judging, private_learning
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.drift import Drift
from priorchain.member.kinds.adapter.judging import in_units
from priorchain.member.kinds.adapter.kind import AdapterKind
from priorchain.member.kinds.adapter.optimiser import Optimiser
from priorchain.member.privacy import curator
from priorchain.member.privacy.mechanism import Mechanism
from priorchain.member.rounds.duties import Duties
from priorchain.priors import Prior

ORDINARY = tuple(Example((9, 30 + n, 8, 12), (False, False, True, True), False) for n in range(2))


def rows(count, customer=None):
    return [
        {"prompt": f"Why is boiler {n} cold?", "completion": f" light {n % 3}", "of": customer or n}
        for n in range(count)
    ]


@pytest.fixture
def made(adapt):
    model, _, bank = adapt()
    return model, bank


@pytest.fixture
def gradients(monkeypatch):
    """Each gradient that a learner hands to its optimiser, from which all that it sends follows."""
    seen, direction = [], Optimiser.direction

    def watched(optimiser, gradient):
        seen.append(gradient.ravel().clone())
        return direction(optimiser, gradient)

    monkeypatch.setattr(Optimiser, "direction", watched)
    return seen


def test_a_private_agent_reads_a_quarter_of_its_units_afresh_each_round(
    made, tmp_path, monkeypatch
):
    (model, bank), batches = made, []

    def note_the_batch(sampled, measure):
        batches.append({unit for unit, _ in sampled})
        return []

    monkeypatch.setattr(curator, "_summed_by_unit", note_the_batch)
    learner = Duties.of(bank.kind, model, epsilon=8, home=tmp_path).learner(
        Corpus.find(rows(2_000))
    )
    for _ in range(2):
        learner.behaviour(bank.bank)
    first, second = batches
    # Each bound is five standard deviations.
    assert (len(first), len(second)) == pytest.approx((500, 500), abs=97)
    assert len(first & second) == pytest.approx(125, abs=55)


def test_a_private_agents_noise_is_what_its_epsilon_needs(made, tmp_path, gradients):
    model, bank = made
    learner = Duties.of(bank.kind, model, epsilon=8, home=tmp_path).learner(Corpus.find(rows(1)))
    while learner.behaviour(bank.bank):
        pass
    noise = torch.stack(gradients)[:, : bank.basis.layout.positions]
    assert len(noise) == 30

    # By another library's accountant. One record adds a length of 1, which is too little to see.
    sampled = PoissonSubsampledGaussianMechanism(0.25, float(noise.std()))
    accountant = PRVAccountant(
        [sampled], eps_error=0.05, delta_error=1e-8, max_self_compositions=[30]
    )
    _, epsilon, _ = accountant.compute_epsilon(1e-5, [30])
    assert epsilon == pytest.approx(8, abs=0.6)
    assert abs(float(torch.corrcoef(noise)[0, 1])) < 0.3


@pytest.mark.parametrize("ballot", ["score", "appraise"])
def test_a_unit_of_many_records_moves_a_private_ballots_sum_by_one_at_most(
    made, tmp_path, monkeypatch, ballot
):
    (model, bank), sums = made, []
    for clip in ("SHARE_CLIP", "GAIN_CLIP"):
        monkeypatch.setattr(private_judging, clip, 1e-7)  # so that every unit is clipped
    with_noise = curator.Curator._with_noise
    monkeypatch.setattr(
        curator.Curator,
        "_with_noise",
        lambda self, total, mechanism: sums.append(total) or with_noise(self, total, mechanism),
    )
    signs = np.random.default_rng(0).choice([-1, 1], (3, *bank.schema.shape))
    priors = [Prior.from_signs(one, [100_000] * len(one)) for one in signs]

    for number, holdout in enumerate([rows(5), rows(5) + rows(40, customer="big")[5:]]):
        duties = Duties.of(
            bank.kind, model, epsilon=8, privacy_unit="of", home=tmp_path / f"{number}"
        )
        judge = duties.judge(Corpus.find(holdout, unit_field="of")).judge
        getattr(judge, ballot)(bank.bank, priors if ballot == "score" else priors[0])
    without, added = sums
    assert np.linalg.norm(added - without) == pytest.approx(1, abs=1e-3)


def with_ordinary_chats(bank):
    return AdapterKind(bank.schema, replace(bank.basis, general=ORDINARY).encode())


def test_ordinary_chats_pull_with_three_times_the_weight_of_the_records(made, gradients):
    (model, bank), text = made, Corpus.find(rows(4))
    Duties.of(with_ordinary_chats(bank), model).learner(text).behaviour(bank.bank)

    with AdaptedModel(model, bank.basis) as adapted:
        packs = list(adapted.pack(stream.examples_of(model, text.records())))
        _, own = adapted.gradient(packs, in_units(bank.bank))
        _, pull = Drift(adapted, ORDINARY).gradient(in_units(bank.bank))
    assert (gradients[0] - (own + 3 * pull).ravel()).norm() < 0.01 * pull.norm()


def test_for_a_private_agent_each_ordinary_chat_weighs_as_much_as_six_units(
    made, tmp_path, gradients, monkeypatch
):
    model, bank = made
    monkeypatch.setattr(Mechanism, "noise", lambda _, size: np.zeros(size))
    monkeypatch.setattr(Mechanism, "samples", lambda _: False)
    duties = Duties.of(with_ordinary_chats(bank), model, epsilon=8, home=tmp_path)
    duties.learner(Corpus.find(rows(1))).behaviour(bank.bank)

    with AdaptedModel(model, bank.basis) as adapted:
        pulls = list(
            adapted.each_gradient(ORDINARY, in_units(bank.bank), towards=0 * in_units(bank.bank))
        )
    expected = 6 * sum(pull / max(pull.norm(), private_learning.CLIP) for pull in pulls)
    assert (gradients[0][: len(expected)] - expected).norm() < 0.01 * expected.norm()
