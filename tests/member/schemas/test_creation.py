"""A new schema is closed, has admins and states its privacy, unless its creator says otherwise."""

import secrets

import pytest

import priorchain
from priorchain import v1 as pb
from priorchain_ledger import Reason
from tests.in_process import rejected, tokens
from tests.live import enrolled
from tests.member.checkpoints import pairs

SAMPLE = pairs(range(1_000, 1_080))


@pytest.fixture
def people(client, devnet):
    return [enrolled(client, devnet) for _ in range(3)]


@pytest.fixture
def create(client, people, private_design):
    def make(sample=private_design, **options):
        name = secrets.token_hex(8)
        return priorchain.create_schema(client, people[0], name, sample, **options).schema

    return make


def addresses(keys):
    return tuple(key.address for key in keys)


def test_the_kind_and_the_privacy_must_be_chosen_before_a_model_is_loaded():
    for options, cause in [
        ({}, "choose --kind classifier or --kind adapter or --kind logits"),
        ({"kind": "adapter"}, "With --epsilon 8 or less, .* With --no-privacy"),
        ({"kind": "logits"}, "add --no-privacy"),
        ({"kind": "logits", "epsilon": 3}, "use a schema of kind adapter"),
        ({"kind": "adapter", "epsilon": 3, "no_privacy": True}, "not both"),
    ]:
        with rejected(Reason.BAD_ARGUMENT, cause):
            priorchain.design_schema(SAMPLE, model="nowhere/nothing", **options)


def test_a_stranger_gets_in_only_if_it_is_open(create, client, people):
    ann, bob, stranger = people
    for schema, members in [(create(), [ann]), (create(allow=[bob]), [ann, bob])]:
        assert (schema.admins, schema.approvals) == (addresses(members), len(members))
        for role in (pb.ROLE_AGENT, pb.ROLE_VALIDATOR):
            client.join(members[-1], schema.name, role)
            with rejected(Reason.NOT_AUTHORISED):
                client.join(stranger, schema.name, role)
    opened = create(open=True)
    client.join(stranger, opened.name, pb.ROLE_AGENT)
    assert (opened.admins, create(no_admins=True).admins) == ((ann.address,), ())
    with rejected(Reason.BAD_ARGUMENT, "--open or --allow, not both"):
        create(open=True, allow=[bob])


def test_a_carried_schema_keeps_its_members_terms_and_privacy(create, client, people, tiny_model):
    ann, bob, cat = people
    old = create(allow=[bob, cat], admin=[ann], min_stake=50, agent_reward=7, window=99)
    client.propose(ann, old.name, pb.Change(expel={"address": cat.address}))
    new = create(SAMPLE, from_schema=old.name, model=tiny_model, agent_reward=8)
    assert set(new.allowed_agents) == set(new.allowed_validators) == set(addresses([ann, bob]))
    assert (new.admins, new.rules.window_ms) == ((ann.address,), 99_000)
    assert (new.rules.min_stake, new.rules.agent_reward) == (tokens(50), tokens(8))
    assert (client.stated_privacy(new).epsilon, new.rules.min_signal) == (8, 0)


def test_a_bank_that_does_harm_is_carried_only_by_force(
    create, client, people, design, tiny_model, tmp_path
):
    old = create(design, interval=0)
    member = priorchain.Member(client, people[0], old.name, pairs(range(80)), home=tmp_path)
    member.run(3, no_privacy=True)
    unlike = [pair | {"completion": " Why is the boiler"} for pair in SAMPLE]
    with rejected(Reason.BAD_ARGUMENT, "makes this model worse .*--force"):
        create(unlike, from_schema=old.name, model=tiny_model)
    assert create(unlike, from_schema=old.name, model=tiny_model, force=True).origin.round == 3
