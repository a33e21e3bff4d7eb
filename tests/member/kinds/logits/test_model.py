import argparse
import copy
import inspect
import textwrap
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from priorchain.aggregation import dequantize
from priorchain.chain.parameters import Parameters
from priorchain.member import kinds
from priorchain.member.kinds.logits import scoring
from priorchain.member.kinds.logits.basis import Basis
from priorchain.member.kinds.logits.design import design_schema
from priorchain.member.kinds.logits.fitting import Learner
from priorchain.member.kinds.logits.judge import HoldoutJudge
from priorchain.member.kinds.logits.reader import PassageReader
from priorchain.member.kinds.logits.reading import Reading
from priorchain.member.models.language_model import LanguageModel, split
from priorchain.priors import Bank, Prior
from priorchain_ledger import Reason
from tests.in_process import rejected

pytestmark = pytest.mark.model


def source(model, module, tokens, skip=3_000):
    passages = split(model.tokenize(inspect.getsource(module)[skip:])[:tokens], 0)
    return [replace(passage, document=number) for number, passage in enumerate(passages)]


@pytest.fixture(scope="module")
def design(model):
    return design_schema(model, "code", source(model, inspect, 600), features=16, candidates=200)


@pytest.fixture(scope="module")
def reader(model, design):
    return PassageReader(model, *design)


@pytest.fixture(scope="module")
def holdout(model, reader):
    return reader.read(source(model, textwrap, 256))


@pytest.fixture(scope="module")
def own(model, reader):
    return reader.read(source(model, argparse, 768, skip=9_000))


@pytest.fixture(scope="module")
def background(reader):
    return reader.background()


@pytest.fixture(scope="module")
def honest(design, own, background):
    return Learner(own, background)(Bank.empty(*design[0].shape))


def test_a_reading_gives_the_loss_of_the_real_model_with_any_bank(model, design, holdout):
    (schema, basis), (passage,) = design, source(model, textwrap, 256)
    delta = torch.randn(schema.shape, generator=torch.Generator().manual_seed(0)) * 0.2
    delta[:, ::3] = 0
    tokens = torch.tensor([passage.tokens])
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


def test_a_holdout_with_no_usable_token_abstains(model, design, reader, honest):
    foreign = reader.read(model.passages([["日本語" * 9]], 20))
    judge, bank = HoldoutJudge(foreign, 3_000), Bank.empty(*design[0].shape)
    assert (judge.score(bank, [honest]), judge.appraise(bank, honest)) == (None, None)
    with rejected(Reason.BAD_FILE, "no usable token"):
        reader.read(model.passages([["x"]], 20))


def test_features_have_a_constant_and_unit_mean_square_and_survive_the_chain(design):
    hidden = torch.randn(500, 32, generator=torch.Generator().manual_seed(0)) * torch.arange(1, 33)
    origin, general = torch.ones(32), torch.zeros(0, 0)
    features = Basis.fit(hidden, 8, origin, general).features(torch.vstack([hidden, origin]))
    assert features[-1, 1:].abs().max() < 1e-3 * features.abs().max()
    features = features[:-1]
    assert features[:, 0].tolist() == [1] * 500
    assert float(features[:, 1:].square().mean()) == pytest.approx(1, abs=0.02)
    assert Basis.fit(hidden, 0, origin, general).features(hidden).shape == (500, 1)

    schema, basis = design
    probe = torch.ones(2, 768)
    assert torch.equal(Basis.decode(schema, basis.encode()).features(probe), basis.features(probe))
    for wrong_schema, data in [
        (schema, b"junk"),
        (replace(schema, elements=3), basis.encode()),
        (schema, replace(basis, spread=basis.spread * 0).encode()),
        (schema, replace(basis, general=-basis.general).encode()),
        (schema, replace(basis, general=torch.zeros(10**9, 0).int()).encode()),
    ]:
        with rejected(Reason.BAD_SCHEMA):
            Basis.decode(wrong_schema, data)
    with rejected(Reason.BAD_SCHEMA, "its kind is 'other'"):
        kinds.kind_of(replace(schema, basis_kind="other"), basis.encode())


def test_a_probe_that_would_burn_honest_bonds_is_refused(model):
    with rejected(Reason.BAD_SCHEMA, "a probe of 0.15 is too large"):
        design_schema(model, "a", source(model, inspect, 512), probe=150_000, protect_general=False)
    with rejected(Reason.BAD_FILE, "need at least 512"):
        design_schema(model, "code", source(model, inspect, 511))


def test_a_folder_with_no_model_is_named(tmp_path):
    with rejected(Reason.NOT_FOUND, "cannot load model"):
        LanguageModel(str(tmp_path))


def test_a_device_that_is_not_there_is_named():
    with rejected(Reason.BAD_ARGUMENT, "cannot use device 'cuda:99'"):
        LanguageModel("distilbert/distilgpt2", "cuda:99")


def test_a_budget_is_shared_among_the_documents(model):
    documents = [[" ".join(map(str, range(n, 2_000, 3)))] for n in range(2)] + [["short one"]]
    passages = model.passages(documents, 1_000)
    assert sum(map(len, passages)) in (999, 1_000)
    assert {passage.document for passage in passages} == {0, 1, 2}


def test_a_prior_says_nothing_of_a_token_in_one_document(design, own, background, honest):
    counts, bank = own.document_counts(), Bank.empty(*design[0].shape)
    assert not honest.signs()[:, counts < 2].any()
    seen_once, unseen = (counts == 1).nonzero()[:, 0], int((counts == 0).nonzero()[0])
    swapped = replace(own, columns=own.columns.where(~torch.isin(own.columns, seen_once), 200))
    swapped.columns[torch.isin(own.columns, seen_once[:1])] = unseen
    assert Learner(swapped, background)(bank) == honest
    assert Learner(own, background, min_documents=1)(bank).signs()[:, seen_once].any()
    assert Learner(own, background, min_documents=4)(bank) is None


def test_the_guard_hides_a_rare_word_but_not_its_effect_as_context(
    model, design, reader, own, background, honest
):
    passages, counts = source(model, argparse, 768, skip=9_000), own.document_counts()
    rare, unseen = (int((counts == n).nonzero()[0]) for n in (1, 0))
    old, new = (design[0].candidates[column] for column in (rare, unseen))
    edited = [replace(p, tokens=[new if t == old else t for t in p.tokens]) for p in passages]
    prior = Learner(reader.read(edited), background)(Bank.empty(*design[0].shape))
    assert not any(one.signs()[:, [rare, unseen]].any() for one in (prior, honest))
    assert prior != honest


def test_general_text_holds_the_bank_back(design, own, background):
    def drift(learner):
        bank = torch.zeros(design[0].shape)
        for _ in range(8):
            bank += learner.step(bank)
        general = background.general
        return (general.probs * (general.log_probs - general.shifted(bank).log_probs)).sum()

    free = Learner(own, replace(background, general=None))
    assert drift(Learner(own, background)) < drift(free) / 2


def test_the_defaults_suit_a_wide_model_with_a_large_padded_vocabulary(model):
    """The layers are left out, and only 8 of the 8,192 dimensions reach the output layer."""
    torch.manual_seed(0)

    class Wide(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.head = torch.nn.Linear(8, 150_016)
            self.head.in_features = 8_192
            self.head.forward = lambda x: torch.nn.Linear.forward(self.head, x[..., :8])
            self.head.bias.data[len(model.tokenizer) :] = 9  # padding that looks likely
            self.states = torch.randn(997, 8_192)

        def get_output_embeddings(self):
            return self.head

        def forward(self, input_ids, use_cache):
            return SimpleNamespace(logits=self.head(self.states[input_ids % 997]))

    wide = copy.copy(model)
    wide.network = Wide().requires_grad_(False)
    schema, basis = design_schema(wide, "wide", source(model, inspect, 600), protect_general=False)
    assert schema.shape == (257, 1_024)
    assert schema.candidates[-1] < len(model.tokenizer)
    assert 1 < len(schema.basis_parts) <= Parameters().max_basis_parts
    assert Basis.decode(schema, basis.encode()).width == 8_192


def test_joined_readings_have_the_loss_of_all_their_tokens(holdout, own):
    joined = Reading.join([holdout, own])
    assert torch.equal(joined.losses(), torch.cat([holdout.losses(), own.losses()]))
    assert holdout.loss() != pytest.approx(own.loss(), abs=0.01)
