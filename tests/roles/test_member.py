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
from priorchain.roles.member import MemberLoop
from priorchain_ledger import Amount, Reason, Rejected
from tests.in_process import GOOD, HARMFUL, make_schema, rejected, tokens
from tests.live import FixedJudge, LiveSchema, enrolled, eventually, funded


class Texts:
    def __init__(self):
        self.looks = self.fresh_starts = 0

    def take_up_changes(self):
        self.looks += 1

    def start_afresh(self):
        self.fresh_starts += 1


def member_of(live, texts=None, **verdicts):
    roles = [live.agent(), live.validator(**verdicts)]
    return MemberLoop(roles, texts or Texts(), Gathering(live.client, live.name, 1))


def other_agent(live):
    agent = live.agent(key=enrolled(live.client, live.devnet))
    live.client.join(agent.key, live.name, pb.ROLE_AGENT)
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


def test_it_logs_the_outcome_its_pay_in_each_role_and_whom_it_waits_for(live, logged):
    live.client.fund(live.key, live.name, tokens(100))
    member, late = member_of(live), other_agent(live)
    name = live.client.account(late.account).name
    assert live.step(member)
    eventually(lambda: live.step(member) or f"submit: waiting for {name} to seal" in logged.text)
    live.play(member, late)
    (line,) = (line for line in logged.messages if line.startswith("round 1: "))
    assert line.startswith("round 1: accepted, with a gain of 0.")
    assert line.endswith("; earned 25 as agent and 10 as validator")
    assert f"warning: rounds of {live.name} are void while" in logged.text


def test_text_is_never_read_while_a_bond_or_a_ballot_is_at_stake(live):
    member, looks = member_of(live, texts := Texts()), []
    while not live.status().closed_rounds:
        assert live.step(member)
        looks.append(texts.looks)
    assert looks == [1] * 6


def test_after_a_burn_it_passes_and_goes_on_voting(live, logged):
    judge = FixedJudge(gain=HARMFUL)
    member = member_of(live, judge=judge)
    assert live.play(member).submissions[0].burned == tokens(25)
    judge.gain, other = GOOD, other_agent(live)
    record = live.play(member, other)
    acts = {turn.address: turn.act for turn in record.submissions}
    assert (record.outcome, acts[member.account]) == (pb.OUTCOME_ACCEPTED, pb.ACT_PASSED)
    assert "25 of the bond was burned (harmful prior)" in logged.text


def test_without_the_bond_it_passes_until_it_is_paid(live, logged):
    client, member = live.client, member_of(live)
    balance = Amount(client.account(member.account).balance)
    client.transfer(live.key, Key.generate().address, balance - tokens(5))
    assert not live.step(member)
    assert "passing until the balance is enough" in logged.text
    client.transfer(live.devnet.faucet(), member.account, tokens(1))
    other = other_agent(live)
    assert sorted(t.act for t in live.play(member, other).submissions) == [
        pb.ACT_PASSED,
        pb.ACT_OPENED,
    ]
    client.transfer(live.devnet.faucet(), member.account, tokens(25))
    assert {turn.act for turn in live.play(member, other).submissions} == {pb.ACT_OPENED}


def test_it_stops_only_with_its_last_seat(live):
    member, other = member_of(live), other_agent(live)
    live.client.leave(live.key, live.name, pb.ROLE_AGENT)
    assert live.play(member, other).outcome == pb.OUTCOME_ACCEPTED
    live.client.leave(live.key, live.name, pb.ROLE_VALIDATOR)
    with rejected(Reason.NOT_SEATED):
        member.run()


class EmptySchema:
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
    empty = EmptySchema(client, devnet, tmp_path, listed=True)
    empty.join(0)
    assert empty.after(0) == empty.after(10**6) != ""
    empty.join(1)
    assert f"waiting for {empty.keys[2].address} to join" in empty.after(0)
    assert empty.after(gathering.LISTED_PATIENCE - 1)
    assert not empty.after(1)
    empty.join(2)
    assert not empty.after(0)


def test_in_an_open_schema_it_waits_until_nobody_has_come_for_a_while(client, devnet, tmp_path):
    empty = EmptySchema(client, devnet, tmp_path, listed=False)
    for number, patience in enumerate([120, 120, 15]):
        empty.join(number)
        assert all([empty.after(0), empty.after(patience - 1)])
        assert not empty.after(1)
    status = client.schema_status(empty.schema.name)
    waits = [Gathering(client, empty.schema.name, n).obstacle(status) for n in (3, 4)]
    assert list(map(bool, waits)) == [False, True]


def test_joining_costs_no_more_than_it_said_and_only_once(live, tmp_path):
    client, key = live.client, funded(live.client, live.devnet)
    enrolment = plan(client, live.schema, key, tmp_path, tokens(300))
    assert next(enrolment.costs()).endswith(
        "stake 300, take a seat as validator, take a seat as agent, for at most 0.006048 in fees."
    )
    enrolment.carry_out(key)
    assert 0 < tokens(700) - client.account(key.address).balance <= Amount.parse("0.006048")
    for stake in (None, tokens(100), tokens(300)):
        assert plan(client, live.schema, key, tmp_path, stake).steps == []
    assert plan(client, live.schema, key, tmp_path, tokens(350)).steps == ["stake 50"]


def test_a_stake_that_was_sent_before_a_kill_is_not_sent_again(live, tmp_path, monkeypatch):
    client, key = live.client, enrolled(live.client, live.devnet)
    queue, receipt, held_back = client.send_raw, client.await_receipt, []

    def die(transaction):
        held_back.append(transaction)
        raise KeyboardInterrupt

    monkeypatch.setattr(client, "send_raw", die)
    with pytest.raises(KeyboardInterrupt):
        plan(client, live.schema, key, tmp_path, tokens(300)).carry_out(key)
    # As on a slow chain, it commits only while its receipt is awaited.
    monkeypatch.setattr(client, "await_receipt", lambda sent: queue(*held_back) and receipt(sent))
    enrolment = plan(client, live.schema, key, tmp_path, tokens(300))
    monkeypatch.undo()
    enrolment.carry_out(key)
    assert client.account(key.address).staked == tokens(300)


def test_a_round_costs_no_more_than_it_said(client, devnet, tmp_path):
    live = LiveSchema(client, devnet, tmp_path, shape=(64, 1_024))
    *_, line = plan(client, live.schema, live.key, tmp_path).costs()
    said, before = (
        Amount.parse(re.search(r"about (\S+)", line)[1]),
        client.account(live.key.address),
    )
    dense = Prior.from_signs(np.ones(live.schema.shape, int), [1_000] * 64)
    assert live.play(live.agent(lambda bank: dense), live.validator()).aggregate.accepted
    assert 0.8 * said < before.balance - client.account(live.key.address).balance <= said


def test_it_reads_the_status_again_when_a_node_lacks_what_it_spoke_of(live, monkeypatch):
    lacks, bank = [Reason.PRUNED, Reason.NOT_FOUND], live.client.bank

    def patchy(*arguments):
        if lacks:
            raise Rejected(lacks.pop(), "this node does not have it")
        return bank(*arguments)

    monkeypatch.setattr(live.client, "bank", patchy)
    assert live.play(member_of(live)).outcome == pb.OUTCOME_ACCEPTED
    assert lacks == []


def test_it_starts_afresh_after_a_rollback_and_stops_when_expelled(client, devnet, tmp_path):
    admin = enrolled(client, devnet)
    live = LiveSchema(client, devnet, tmp_path, admins=(admin.address,), approvals=1)
    member = member_of(live, texts := Texts())
    first, _ = live.play(member), live.play(member)
    client.propose(admin, live.name, pb.Change(rollback=pb.Rollback(round=0)))
    eventually(lambda: live.status().closed_rounds == 3)
    assert (live.play(member).bank_id, texts.fresh_starts) == (first.bank_id, 1)

    client.propose(admin, live.name, pb.Change(expel=pb.Membership(address=member.account)))
    with rejected(Reason.NOT_SEATED, "expelled"):
        member.run()
    with rejected(Reason.NOT_AUTHORISED, "expelled"):
        plan(client, live.schema, live.key, tmp_path)


def test_what_would_fail_halfway_is_refused_before_anything_is_spent(client, devnet, tmp_path):
    full = LiveSchema(client, devnet, tmp_path, rules={"agent_seats": 1})
    closed = EmptySchema(client, devnet, tmp_path, listed=True).schema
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


def test_it_can_play_through_a_client_that_verifies(live, devnet):
    trust = Trust.genesis(devnet.nodes[0].genesis_file, expires=False)
    with Client(live.client.endpoint, trust=trust) as live.client:
        assert live.play(member_of(live), rounds=2).outcome == pb.OUTCOME_ACCEPTED
