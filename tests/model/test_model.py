import argparse
import inspect
import textwrap
from dataclasses import replace

import pytest
import torch

from priorchain.aggregation import dequantize
from priorchain.model import scoring
from priorchain.model.basis import Basis
from priorchain.model.design import design_schema
from priorchain.model.fitting import fit_prior
from priorchain.model.language_model import LanguageModel
from priorchain.model.reading import Reading, read_for_schema
from priorchain.priors import Bank, Prior
from priorchain.roles.honest import HoldoutJudge
from priorchain_ledger import Reason
from tests.world import rejected

pytestmark = pytest.mark.model


def source(model, module, tokens, skip=3_000):
    return model.passages([inspect.getsource(module)[skip:]], tokens)


@pytest.fixture(scope="module")
def design(model):
    return design_schema(model, "code", source(model, inspect, 600), features=16, candidates=200)


@pytest.fixture(scope="module")
def holdout(model, design):
    return read_for_schema(model, *design, source(model, textwrap, 256))


@pytest.fixture(scope="module")
def honest(model, design):
    return fit_prior(read_for_schema(model, *design, source(model, argparse, 768, skip=9_000)))


def test_a_reading_gives_the_loss_of_the_real_model_with_any_bank(model, design, holdout):
    (schema, basis), (passage,) = design, source(model, textwrap, 256)
    delta = torch.randn(schema.shape, generator=torch.Generator().manual_seed(0)) * 0.2
    tokens = torch.tensor([passage])
    output = model.network(tokens, labels=tokens, output_hidden_states=True)
    logits = output.logits[0, :-1].clone()
    logits[:, schema.candidates] += basis.features(output.hidden_states[-1][0, :-1]) @ delta
    loss = float(torch.nn.functional.cross_entropy(logits, tokens[0, 1:]))
    assert holdout.loss() == pytest.approx(float(output.loss), abs=1e-4)
    assert holdout.shifted(delta).loss() == pytest.approx(loss, abs=1e-4)
    assert holdout.gains(delta / 2, [2.0, 0.0]) == pytest.approx(
        [holdout.loss() - loss, 0], abs=1e-4
    )


def test_the_derivatives_are_those_of_autograd(holdout):
    def log_likelihood(delta):
        logits = holdout.log_probs + holdout.features @ torch.nn.functional.pad(delta, (0, 1))
        return -torch.nn.functional.cross_entropy(logits, holdout.columns, reduction="sum")

    gradient, curvature = holdout.derivatives()
    delta = torch.zeros_like(gradient, requires_grad=True)
    (first,) = torch.autograd.grad(log_likelihood(delta), delta, create_graph=True)
    place = divmod(int(curvature.argmax()), curvature.shape[1])
    (second,) = torch.autograd.grad(first[place], delta)
    assert torch.allclose(gradient, first, atol=1e-3)
    assert float(curvature[place]) == pytest.approx(-float(second[place]), rel=1e-3)


def test_an_honest_prior_helps_other_text_and_its_scale_cannot_hide_its_signs(
    design, holdout, honest
):
    probe = design[0].rules.probe
    tiny_inverse = Prior.from_signs(-honest.signs(), [1] * honest.elements)
    assert scoring.score(holdout, honest, probe) > 100
    assert scoring.score(holdout, tiny_inverse, probe) < -100
    assert max(scoring.appraise(holdout, honest)) > 10_000


def test_a_bank_moves_a_reading_as_its_aggregate_does(design, holdout, honest):
    bank = Bank.empty(*design[0].shape).plus(honest, quarters=4)
    assert holdout.with_bank(bank).loss() == pytest.approx(
        holdout.shifted(dequantize(honest)).loss()
    )


def test_a_holdout_with_no_usable_token_abstains(model, design, honest):
    foreign = read_for_schema(model, *design, model.passages(["日本語" * 9], 20))
    judge, bank = HoldoutJudge(foreign, 3_000), Bank.empty(*design[0].shape)
    assert (judge.score(bank, [honest]), judge.appraise(bank, honest)) == (None, None)
    with rejected(Reason.BAD_FILE, "no usable token"):
        read_for_schema(model, *design, model.passages(["x"], 20))


def test_features_have_a_constant_and_unit_mean_variance_and_survive_the_chain(design):
    hidden = torch.randn(500, 32, generator=torch.Generator().manual_seed(0)) * torch.arange(32)
    features = Basis.fit(hidden, 8).features(hidden)
    assert features[:, 0].tolist() == [1] * 500
    assert float(features[:, 1:].var(dim=0).mean()) == pytest.approx(1, abs=0.02)
    assert Basis.fit(hidden, 0).features(hidden).shape == (500, 1)

    schema, basis = design
    probe = torch.ones(2, 768)
    assert torch.equal(Basis.decode(schema, basis.encode()).features(probe), basis.features(probe))
    for wrong_schema, data in [
        (schema, b"junk"),
        (replace(schema, elements=3), basis.encode()),
        (replace(schema, basis_kind="other"), basis.encode()),
        (schema, replace(basis, spread=basis.spread * 0).encode()),
    ]:
        with rejected(Reason.BAD_SCHEMA):
            Basis.decode(wrong_schema, data)


def test_a_probe_that_would_burn_honest_bonds_is_refused(model):
    with rejected(Reason.BAD_SCHEMA, "a probe of 0.15 is too large"):
        design_schema(model, "code", source(model, inspect, 512), features=64, probe=150_000)
    with rejected(Reason.BAD_FILE, "need at least 512"):
        design_schema(model, "code", source(model, inspect, 511))


@pytest.mark.parametrize("field", ["model_fingerprint", "tokenizer_fingerprint"])
def test_another_model_is_refused(model, design, field):
    with rejected(Reason.MODEL_MISMATCH):
        read_for_schema(model, replace(design[0], **{field: bytes(32)}), design[1], [])


def test_a_folder_with_no_model_is_named(tmp_path):
    with rejected(Reason.NOT_FOUND, "cannot load model"):
        LanguageModel(str(tmp_path))


def test_a_budget_is_shared_among_the_documents(model):
    passages = model.passages([" a" * 900, " b" * 10, " c" * 300], 600)
    assert [(model.tokenizer.decode(p[:1]), len(p)) for p in passages] == [
        (" a", 256), (" b", 10), (" c", 256), (" a", 78),
    ]  # fmt: skip


def test_joined_readings_have_the_mean_loss(holdout):
    assert Reading.join([holdout] * 3).loss() == pytest.approx(holdout.loss())
