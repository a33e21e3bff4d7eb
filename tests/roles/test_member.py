import logging
import re

import numpy as np
import pytest

from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.client import Client, Trust
from priorchain.priors import Prior
from priorchain.roles import gathering
from priorchain.roles.enrolment import Enrolment
from priorchain.roles.gathering import Gathering
from priorchain.roles.member import Member
from priorchain_ledger import Amount, Reason, Rejected
from tests.live import FixedJudge, Stage, enrolled, eventually, funded
from tests.world import GOOD, HARMFUL, make_schema, rejected, tokens


class Texts:
    def __init__(self):
        self.looks = self.fresh_starts = 0

    def take_up_changes(self):
        self.looks += 1

    def start_afresh(self):
        self.fresh_starts += 1


def member_of(stage, texts=None, **verdicts):
    roles = [stage.agent(), stage.validator(**verdicts)]
    return Member(roles, texts or Texts(), Gathering(stage.client, stage.name, 1))


def other_agent(stage):
    agent = stage.agent(key=enrolled(stage.client, stage.devnet))
    stage.client.join(agent.key, stage.name, pb.ROLE_AGENT)
    return agent


def plan(client, schema, key, folder, stake=None, name=None):
    name = name or key.address[3:20]
    found = Enrolment.plan(
        client, schema, key.address, folder / "stake.json", name=name, stake=stake
    )
    found.check()
    return found


@pytest.fixture
def logged(caplog):
    caplog.set_level(logging.INFO, "priorchain.roles")
    return caplog


def test_it_logs_the_outcome_its_pay_in_each_role_and_whom_it_waits_for(stage, logged):
    stage.client.fund(stage.key, stage.name, tokens(100))
    member, late = member_of(stage), other_agent(stage)
    name = stage.client.account(late.account).name
    assert stage.step(member)
    eventually(lambda: stage.step(member) or f"submit: waiting for {name} to seal" in logged.text)
    stage.play(member, late)
    (line,) = (line for line in logged.messages if line.startswith("round 1: "))
    assert line.startswith("round 1: accepted, with a gain of 0.")
    assert line.endswith("; earned 25 as agent and 10 as validator")
    assert f"warning: rounds of {stage.name} are void while" in logged.text


def test_text_is_never_read_while_a_bond_or_a_ballot_is_at_stake(stage):
    member, looks = member_of(stage, texts := Texts()), []
    while not stage.status().closed_rounds:
        assert stage.step(member)
        looks.append(texts.looks)
    assert looks == [1] * 6


def test_after_a_burn_it_passes_and_goes_on_voting(stage, logged):
    judge = FixedJudge(gain=HARMFUL)
    member = member_of(stage, judge=judge)
    assert stage.play(member).submissions[0].burned == tokens(25)
    judge.gain, other = GOOD, other_agent(stage)
    record = stage.play(member, other)
    acts = {turn.address: turn.act for turn in record.submissions}
    assert (record.outcome, acts[member.account]) == (pb.OUTCOME_ACCEPTED, pb.ACT_PASSED)
    assert "25 of the bond was burned (harmful prior)" in logged.text


def test_without_the_bond_it_passes_until_it_is_paid(stage, logged):
    client, member = stage.client, member_of(stage)
    balance = Amount(client.account(member.account).balance)
    client.transfer(stage.key, Key.generate().address, balance - tokens(5))
    assert not stage.step(member)
    assert "passing until the balance is enough" in logged.text
    client.transfer(stage.devnet.faucet(), member.account, tokens(1))
    other = other_agent(stage)
    assert sorted(t.act for t in stage.play(member, other).submissions) == [
        pb.ACT_PASSED,
        pb.ACT_OPENED,
    ]
    client.transfer(stage.devnet.faucet(), member.account, tokens(25))
    assert {turn.act for turn in stage.play(member, other).submissions} == {pb.ACT_OPENED}


def test_it_stops_only_with_its_last_seat(stage):
    member, other = member_of(stage), other_agent(stage)
    stage.client.leave(stage.key, stage.name, pb.ROLE_AGENT)
    assert stage.play(member, other).outcome == pb.OUTCOME_ACCEPTED
    stage.client.leave(stage.key, stage.name, pb.ROLE_VALIDATOR)
    with rejected(Reason.NOT_SEATED):
        member.run()


class Lobby:
    """A schema with no seat taken, and a clock to turn."""

    def __init__(self, client, devnet, folder, *, listed):
        self.client, self.folder, self.now = client, folder, 0
        self.keys = [funded(client, devnet) for _ in range(3)]
        creator, allowed = enrolled(client, devnet), tuple(k.address for k in self.keys) * listed
        self.schema = make_schema(
            creator.address[3:20], allowed_agents=allowed, allowed_validators=allowed
        )
        client.create_schema(creator, self.schema, b"")
        self.gathering = Gathering(client, self.schema.name, clock=lambda: self.now)

    def join(self, number):
        plan(self.client, self.schema, self.keys[number], self.folder).carry_out(self.keys[number])

    def after(self, seconds):
        self.now += seconds
        return self.gathering.obstacle(self.client.schema_status(self.schema.name))


def test_the_first_round_waits_for_those_on_the_allow_list(client, devnet, tmp_path):
    lobby = Lobby(client, devnet, tmp_path, listed=True)
    lobby.join(0)
    assert lobby.after(0) == lobby.after(10**6) != ""
    lobby.join(1)
    assert f"waiting for {lobby.keys[2].address} to join" in lobby.after(0)
    assert lobby.after(gathering.LISTED_PATIENCE - 1)
    assert not lobby.after(1)
    lobby.join(2)
    assert not lobby.after(0)


def test_in_an_open_schema_it_waits_until_nobody_has_come_for_a_while(client, devnet, tmp_path):
    lobby = Lobby(client, devnet, tmp_path, listed=False)
    for number, patience in enumerate([120, 120, 15]):
        lobby.join(number)
        assert all([lobby.after(0), lobby.after(patience - 1)])
        assert not lobby.after(1)
    status = client.schema_status(lobby.schema.name)
    waits = [Gathering(client, lobby.schema.name, n).obstacle(status) for n in (3, 4)]
    assert list(map(bool, waits)) == [False, True]


def test_joining_costs_no_more_than_it_said_and_only_once(stage, tmp_path):
    client, key = stage.client, funded(stage.client, stage.devnet)
    enrolment = plan(client, stage.schema, key, tmp_path, tokens(300))
    assert next(enrolment.costs()).endswith(
        "stake 300, take a seat as validator, take a seat as agent, for at most 0.006048 in fees."
    )
    enrolment.carry_out(key)
    assert 0 < tokens(700) - client.account(key.address).balance <= Amount.parse("0.006048")
    for stake in (None, tokens(100), tokens(300)):
        assert plan(client, stage.schema, key, tmp_path, stake).steps == []
    assert plan(client, stage.schema, key, tmp_path, tokens(350)).steps == ["stake 50"]


def test_a_stake_that_was_sent_before_a_kill_is_not_sent_again(stage, tmp_path, monkeypatch):
    client, key = stage.client, enrolled(stage.client, stage.devnet)
    queue, receipt, held_back = client.send_raw, client.await_receipt, []

    def die(transaction):
        held_back.append(transaction)
        raise KeyboardInterrupt

    monkeypatch.setattr(client, "send_raw", die)
    with pytest.raises(KeyboardInterrupt):
        plan(client, stage.schema, key, tmp_path, tokens(300)).carry_out(key)
    # As on a slow chain, it commits only while its receipt is awaited.
    monkeypatch.setattr(client, "await_receipt", lambda sent: queue(*held_back) and receipt(sent))
    enrolment = plan(client, stage.schema, key, tmp_path, tokens(300))
    monkeypatch.undo()
    enrolment.carry_out(key)
    assert client.account(key.address).staked == tokens(300)


def test_a_round_costs_no_more_than_it_said(client, devnet, tmp_path):
    stage = Stage(client, devnet, tmp_path, shape=(64, 1_024))
    *_, line = plan(client, stage.schema, stage.key, tmp_path).costs()
    said, before = (
        Amount.parse(re.search(r"about (\S+)", line)[1]),
        client.account(stage.key.address),
    )
    dense = Prior.from_signs(np.ones(stage.schema.shape, int), [1_000] * 64)
    assert stage.play(stage.agent(lambda bank: dense), stage.validator()).aggregate.accepted
    assert 0.8 * said < before.balance - client.account(stage.key.address).balance <= said


def test_it_reads_the_status_again_when_a_node_lacks_what_it_spoke_of(stage, monkeypatch):
    lacks, bank = [Reason.PRUNED, Reason.NOT_FOUND], stage.client.bank

    def patchy(*arguments):
        if lacks:
            raise Rejected(lacks.pop(), "this node does not have it")
        return bank(*arguments)

    monkeypatch.setattr(stage.client, "bank", patchy)
    assert stage.play(member_of(stage)).outcome == pb.OUTCOME_ACCEPTED
    assert lacks == []


def test_it_starts_afresh_after_a_rollback_and_stops_when_expelled(client, devnet, tmp_path):
    admin = enrolled(client, devnet)
    stage = Stage(client, devnet, tmp_path, admins=(admin.address,), approvals=1)
    member = member_of(stage, texts := Texts())
    first, _ = stage.play(member), stage.play(member)
    client.propose(admin, stage.name, pb.Change(rollback=pb.Rollback(round=0)))
    eventually(lambda: stage.status().closed_rounds == 3)
    assert (stage.play(member).bank_id, texts.fresh_starts) == (first.bank_id, 1)

    client.propose(admin, stage.name, pb.Change(expel=pb.Membership(address=member.account)))
    with rejected(Reason.NOT_SEATED, "expelled"):
        member.run()
    with rejected(Reason.NOT_AUTHORISED, "expelled"):
        plan(client, stage.schema, stage.key, tmp_path)


def test_what_would_fail_halfway_is_refused_before_anything_is_spent(client, devnet, tmp_path):
    full = Stage(client, devnet, tmp_path, rules={"agent_seats": 1})
    closed = Lobby(client, devnet, tmp_path, listed=True).schema
    key, taken = funded(client, devnet, 200), client.account(full.key.address).name
    for schema, options, reason, cause in [
        (closed, {}, Reason.NOT_AUTHORISED, "allow-list"),
        (full.schema, {"stake": tokens(99)}, Reason.STAKE_TOO_LOW, "needs a stake of 100"),
        (full.schema, {}, Reason.STAKE_TOO_LOW, "every agent seat is taken"),
        (full.schema, {"stake": tokens(175)}, Reason.BALANCE_TOO_LOW, "a bond of 25"),
        (full.schema, {"name": taken}, Reason.ALREADY_EXISTS, "--name"),
    ]:
        with rejected(reason, cause):
            plan(client, schema, key, tmp_path, **options)
    assert client.account(key.address).balance == tokens(200)


def test_it_can_play_through_a_client_that_verifies(stage, devnet):
    trust = Trust.genesis(devnet.nodes[0].genesis_file)
    with Client(stage.client.endpoint, trust=trust) as stage.client:
        assert stage.play(member_of(stage), rounds=2).outcome == pb.OUTCOME_ACCEPTED
