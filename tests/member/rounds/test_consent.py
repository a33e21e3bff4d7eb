"""No way of leaving out an option publishes anything unprotected, or loses count of a budget."""

import shutil
from dataclasses import replace

import pytest
import torch

import priorchain
from priorchain import Member
from priorchain import v1 as pb
from priorchain.member.privacy import publications
from priorchain.priors.schema import split_basis
from priorchain.priors.stated_privacy import StatedPrivacy
from priorchain_ledger import Reason
from priorchain_ledger.hashing import sha256
from tests.in_process import rejected
from tests.live import enrolled
from tests.member.checkpoints import pairs


@pytest.fixture
def join(client, devnet, create):
    def make(design, key=None, **terms):
        key = key or enrolled(client, devnet)
        name = create(key, design=design, **terms)
        return lambda **options: Member(client, key, name, pairs(range(80)), **options)

    return make


def spent(home=None):
    return [(one.name, one.epsilon, one.releases) for one in priorchain.privacy_spent(home)]


def test_a_member_takes_the_schemas_epsilon_for_both_roles_and_is_paid(join, private_design, home):
    summary = join(private_design, fund=200)().run(2)
    assert spent() == [("default/agent", 8, 2)]
    assert (summary.burned, min(summary.earned_as.values()) > 0) == (0, True)
    assert [one.cover for one in publications.listed(home)] == ["default/agent"] * 6


def test_with_no_privacy_to_take_it_sends_nothing_until_it_is_told(join, design, client):
    member = join(design)
    with rejected(Reason.BAD_ARGUMENT, "nothing was sent: .*--epsilon 8 .*--no-privacy"):
        member().run(1)
    assert not list(client.seats(schema=member().schema))
    member(no_privacy=True).run(1)
    assert (member().run(1).rounds, spent()) == (1, [])
    member(epsilon=2).run(1)
    member().run(1)
    assert spent() == [("default/agent", 2, 2)]
    with rejected(Reason.BAD_ARGUMENT, "a prior of your own has no privacy"):
        member().submit(torch.ones(design.schema.shape))


def test_a_schema_cannot_weaken_a_members_privacy(join, tiny_model, private_design, client, devnet):
    sample, key = pairs(range(1_000, 1_080)), enrolled(client, devnet)
    weak = priorchain.design_schema(sample, kind="adapter", model=tiny_model, epsilon=20)
    with rejected(Reason.BAD_ARGUMENT, "states .*20.*, so choose yours"):
        join(weak, key)().run(1)
    join(private_design, key)(epsilon=1).run(1)
    join(private_design, key)().run(1)
    assert spent() == [("default/agent", 1, 2)]


def test_the_unit_is_kept_with_the_choice(join, private_design):
    member = join(private_design)
    member(privacy_unit="prompt").run(1)
    member().run(1)
    assert [(one.unit, one.releases) for one in priorchain.privacy_spent()] == [("prompt", 2)]


def test_a_count_never_goes_back(join, private_design, home, tmp_path):
    member = join(private_design)
    member().run(1)
    shutil.copy(home / "privacy.db", tmp_path / "older")
    member().run(1)
    for mishap in (lambda file: shutil.copy(tmp_path / "older", file), lambda file: file.unlink()):
        mishap(home / "privacy.db")
        with rejected(Reason.BAD_FILE, "has made 2 releases"):
            member().run(1)
    with rejected(Reason.BAD_ARGUMENT, "has published 4 times .*--accept-uncounted"):
        member(home=tmp_path / "other").run(1)
    member(accept_uncounted=True).run(1)
    assert spent() == [("default/agent", 8, 3)]


def test_a_delta_that_allows_a_leak_is_refused_before_anything_is_spent(join, private_design):
    member = join(private_design)()
    with rejected(Reason.BAD_ARGUMENT, "one of 150 units .*--delta 0.0001 would do"):
        Member(member.client, member.key, member.schema, pairs(range(150))).run(1, delta=0.01)
    assert member.run(1).rounds == 1


def test_a_validator_whose_budget_is_spent_leaves_its_seat(join, private_design, client):
    member = join(private_design)(holdout=pairs(range(200, 230)), private_rounds=1)
    member.run(until_converged=True)
    assert spent() == [("default/agent", 8, 1), ("default/validator", 8, 2)]
    assert [seat.role for seat in client.seats(schema=member.schema)] == [pb.ROLE_AGENT]


def test_a_schema_that_states_nothing_keeps_its_rules_and_its_members_choose(join, design, client):
    """As those of releases 0.1 and 0.2."""
    assert StatedPrivacy.read(design.basis) == StatedPrivacy(epsilon=None)
    basis = design.basis.replace(b"priorchain.privacy", b"priorchain.unknown")
    parts = tuple(map(sha256, split_basis(basis)))
    member = join(replace(design, basis=basis, schema=replace(design.schema, basis_parts=parts)))
    assert client.stated_privacy(client.schema(member().schema)) is None
    with rejected(Reason.BAD_ARGUMENT, "states no privacy, so choose yours"):
        member().run(1)


@pytest.mark.parametrize("name", ["statement.md", "statement.html"])
def test_the_statement_lists_what_the_chain_holds(join, private_design, client, tmp_path, name):
    member, file = join(private_design), tmp_path / name
    member().run(2)
    priorchain.write_privacy_statement(file)
    assert "6 are covered by differential privacy" in file.read_text()
    assert "NOT COVERED:" not in file.read_text()

    member(no_privacy=True).run(1)
    with rejected(Reason.ALREADY_EXISTS):
        priorchain.write_privacy_statement(file)
    priorchain.write_privacy_statement(file, force=True)
    page, (budget,) = file.read_text(), priorchain.privacy_spent()
    assert ("3 are NOT COVERED" in page, f"ε = {budget.spent:.2f}" in page) == (True, True)
    priors = [round.submissions[0].prior_id.hex() for round in client.rounds(member().schema)]
    assert [page.count(one) for one in priors] == [1] * 3
    assert "boiler" not in page
