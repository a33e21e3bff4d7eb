from dataclasses import replace

import pytest

from priorchain import v1 as pb
from priorchain.chain import proofs
from priorchain.node.protocol import charters, proposals
from priorchain.node.protocol.audit import audit
from priorchain.node.protocol.schemas import progress_of
from priorchain.priors.schema import Origin
from priorchain_ledger import Reason, merkle
from priorchain_ledger.hashing import sha256
from priorchain_ledger.money import Pool
from priorchain_ledger.records import ClosedRound, Event, Leaf, Seat
from tests.in_process import (
    ALICE,
    BANKER,
    BOB,
    HARMFUL,
    SeatedSchema,
    bank_of,
    key,
    make_schema,
    prior,
    rejected,
    tokens,
)

ADMINS = (ALICE.address, BOB.address, BANKER.address)
MEMBERS = [key(f"code-{role}{n}").address for role in ("agent", "validator") for n in range(3)]


class Consortium(SeatedSchema):
    def __init__(self, chain, members=MEMBERS, origin=None, **rules):
        lists = dict.fromkeys(["allowed_agents", "allowed_validators"], tuple(members))
        fields = {"admins": ADMINS, "approvals": 2, "origin": origin, **lists}
        super().__init__(chain, fields=fields, **rules)

    def charter(self):
        return self.chain.read(charters.describe, self.name)

    def status(self, number):
        found = self.chain.read(proposals.proposal_of, self.name, number)
        return self.chain.read(proposals.describe, found, self.chain.machine.head.time).status

    def propose(self, by=ALICE, lifetime_ms=0, **change):
        number = self.charter().proposals + 1
        request = {"schema": self.name, "number": number, "lifetime_ms": lifetime_ms}
        self.chain.send(by, propose=request | {"change": change})
        return number

    def approve(self, number, by=BOB):
        self.chain.send(by, approve={"schema": self.name, "number": number})

    def decide(self, **change):
        self.approve(number := self.propose(**change))
        return number

    def rollback(self, round):
        data = self.bank(round).encode()
        self.chain.send(ALICE, store_basis_part={"data": data})
        return {"round": round, "bank_parts": [sha256(data)]}


@pytest.fixture
def version():
    return 2


@pytest.fixture
def driver(chain):
    return Consortium(chain)


def test_a_member_is_admitted_once_enough_admins_approve(driver):
    fourth = driver.chain.enrol("fourth")
    number = driver.propose(admit={"address": fourth.address})
    with rejected(Reason.ALREADY_ACTED):
        driver.approve(number, ALICE)
    with rejected(Reason.NOT_AUTHORISED, "not an admin"):
        driver.approve(number, driver.founder)
    with rejected(Reason.NOT_AUTHORISED, "allow-list"):
        driver.join(fourth)
    driver.approve(number)
    driver.join(fourth)
    assert driver.status(number) == pb.PROPOSAL_STATUS_ENACTED
    assert driver.charter().validators.allowed == [*MEMBERS, fourth.address]
    with rejected(Reason.OUT_OF_PHASE, "is enacted"):
        driver.approve(number, BANKER)


def test_an_expelled_member_finishes_the_open_round_and_escapes_no_penalty(driver):
    cheat = driver.agents[0]
    driver.submit()
    number = driver.decide(expel={"address": cheat.address})
    assert driver.status(number) == pb.PROPOSAL_STATUS_APPROVED
    driver.validate({cheat: HARMFUL})
    driver.appraise()
    assert driver.submission(cheat).burned == tokens(25) == driver.chain.held("", Pool.BURNED)
    with rejected(Reason.OUT_OF_PHASE, "admins' change"):
        driver.seal(driver.agents[1], prior())
    assert driver.status(number) == pb.PROPOSAL_STATUS_ENACTED
    assert cheat.address not in [seat.address for seat in driver.chain.scan(Seat)]
    with rejected(Reason.NOT_AUTHORISED):
        driver.join(cheat)
    assert len(driver.whole_round(dict.fromkeys(driver.agents[1:], prior())).submissions) == 2


def test_expelling_the_last_member_opens_the_schema_to_nobody(chain):
    driver = Consortium(chain, MEMBERS[:1], agents=1, validators=0)
    driver.decide(expel={"address": MEMBERS[0]})
    assert driver.charter().agents == pb.Access(open=False, expelled=MEMBERS[:1])
    with rejected(Reason.NOT_AUTHORISED):
        driver.join(driver.founder)


def test_an_open_schema_bars_only_the_expelled_and_only_in_that_role(chain):
    driver = Consortium(chain, members=[])
    member = {"address": driver.agents[0].address, "role": pb.ROLE_AGENT}
    driver.decide(expel=member)
    driver.join(driver.founder)
    driver.join(driver.agents[0], pb.ROLE_VALIDATOR)
    with rejected(Reason.NOT_AUTHORISED):
        driver.join(driver.agents[0])
    driver.decide(admit=member)
    driver.join(driver.agents[0])
    assert driver.charter().agents == pb.Access(open=True)


def test_new_timing_counts_from_the_next_round(driver):
    driver.submit()
    driver.decide(timing={"window_ms": 30_000, "interval_ms": 4_000})
    driver.validate()
    assert driver.round().closes_in_ms == 10_000
    driver.appraise()
    driver.chain.block()
    with rejected(Reason.OUT_OF_PHASE, "may open in"):
        driver.seal(driver.agents[0], prior())
    driver.chain.wait(4_000)
    driver.seal(driver.agents[0], prior())
    assert (driver.round().closes_in_ms, driver.charter().grace_ms) == (30_000, 300_000)


def test_a_change_of_admins_ends_the_proposals_of_the_old_ones(driver):
    driver.submit()
    pending = driver.propose(admit={"address": ALICE.address})
    driver.decide(admins={"admins": [BANKER.address], "approvals": 1})
    behind = driver.decide(admit={"address": BOB.address})
    driver.validate()
    driver.appraise()
    driver.chain.block()
    assert {driver.status(pending), driver.status(behind)} == {pb.PROPOSAL_STATUS_SUPERSEDED}
    with rejected(Reason.OUT_OF_PHASE, "superseded"):
        driver.approve(pending, BANKER)
    with rejected(Reason.NOT_AUTHORISED):
        driver.propose(admit={"address": BOB.address})
    driver.propose(BANKER, admit={"address": ALICE.address})
    assert driver.charter().agents.allowed == [*MEMBERS, ALICE.address]


@pytest.mark.parametrize(("late", "reason"), [(0, ""), (1, "EXPIRED")])
def test_a_proposal_expires_by_the_calendar(driver, late, reason):
    number = driver.propose(admit={"address": BOB.address})
    raw = driver.chain.sign(BOB, approve={"schema": driver.name, "number": number})
    (outcome,) = driver.chain.block(raw, after_ms=proposals.DEFAULT_LIFETIME_MS + late).outcomes
    assert outcome.reason == reason
    assert (driver.status(number) == pb.PROPOSAL_STATUS_EXPIRED) == bool(late)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({}, Reason.BAD_ARGUMENT),
        ({"timing": {}}, Reason.BAD_ARGUMENT),
        ({"timing": {"grace_ms": 0}}, Reason.BAD_ARGUMENT),
        ({"timing": {"interval_ms": 2**64 - 1}}, Reason.BAD_ARGUMENT),
        ({"admit": {"address": "pc1"}}, Reason.BAD_ADDRESS),
        ({"admit": {"address": MEMBERS[0]}}, Reason.ALREADY_EXISTS),
        ({"admit": {"address": BOB.address, "role": 3}}, Reason.BAD_ARGUMENT),
        ({"expel": {"address": BOB.address}}, Reason.NOT_FOUND),
        ({"admins": {"admins": ADMINS, "approvals": 4}}, Reason.BAD_ARGUMENT),
        ({"admins": {"admins": ADMINS}}, Reason.BAD_ARGUMENT),
        ({"admins": {"admins": ADMINS[:1] * 2, "approvals": 2}}, Reason.BAD_ARGUMENT),
        ({"rollback": {"round": 2**64 - 1}}, Reason.NOT_FOUND),
        ({"rollback": {"round": 0}}, Reason.BAD_ARGUMENT),
        ({"admit": {"address": BOB.address}, "lifetime_ms": 2**64 - 1}, Reason.BAD_ARGUMENT),
    ],
)
def test_a_bad_proposal_is_refused_and_takes_no_number(chain, change, reason):
    driver = Consortium(chain, agents=0, validators=0)
    with rejected(reason):
        driver.propose(**change)
    assert driver.charter().proposals == 0


def test_the_admins_can_name_only_so_many(new_chain):
    driver = Consortium(new_chain(max_allowed=1), [], agents=0, validators=0)
    for who in (ALICE, BOB):
        driver.decide(expel={"address": who.address})
    with rejected(Reason.LIMIT_REACHED):
        driver.propose(expel={"address": BANKER.address})
    driver.decide(admit={"address": BOB.address})


def test_a_rollback_is_a_new_provable_round_and_history_stays(driver):
    chain, good, bad = driver.chain, prior("+-0+0"), prior("--+++")
    for one in (good, bad):
        driver.whole_round(dict.fromkeys(driver.agents, one))
    history, banks = chain.scan(ClosedRound), [driver.bank(number) for number in range(3)]
    number = driver.decide(rollback=driver.rollback(1))

    record, progress = driver.round(), chain.read(progress_of, driver.name)
    assert (record.number, record.outcome) == (3, pb.OUTCOME_ROLLED_BACK)
    assert (record.restored_round, record.proposal, progress.last_accepted) == (1, number, 3)
    assert record.bank_id == progress.bank_id == bank_of(good).id
    label, value = proofs.round_leaf(driver.name, 3, chain.scan(ClosedRound)[2].data)
    (leaf,) = chain.scan(Leaf, label)
    siblings = chain.read(merkle.prove, leaf)
    assert merkle.proven_root(label, value, leaf.position, siblings) == chain.machine.head.root
    chain.block()
    kinds = [pb.RoundEvent.FromString(event.data).kind for event in chain.scan(Event)[-2:]]
    assert kinds == [pb.EVENT_KIND_ROUND_CLOSED, pb.EVENT_KIND_INTERVAL_ENDED]

    assert driver.whole_round(dict.fromkeys(driver.agents, good)).number == 4
    assert chain.scan(ClosedRound)[:2] == history
    assert [driver.bank(n) for n in range(5)] == [*banks, bank_of(good), bank_of(good, 2)]
    driver.decide(rollback=driver.rollback(0))
    assert driver.bank() == banks[0]
    assert audit(chain.store).head == chain.machine.head


def test_a_rollback_waits_for_the_open_round_and_undoes_that_too(driver):
    driver.whole_round()
    driver.submit()
    driver.decide(rollback=driver.rollback(0))
    with rejected(Reason.LIMIT_REACHED, "already waits"):
        driver.propose(rollback=driver.rollback(0))
    driver.validate()
    driver.appraise()
    driver.chain.block()
    assert (driver.round(2).outcome, driver.round().number) == (pb.OUTCOME_ACCEPTED, 3)
    assert driver.bank() == driver.bank(0)


def test_a_rollback_takes_only_the_bank_that_the_round_recorded(driver):
    driver.whole_round()
    driver.whole_round()
    with rejected(Reason.NOT_FOUND, "not been stored"):
        driver.propose(rollback={"round": 1, "bank_parts": [bytes(32)]})
    with rejected(Reason.TOO_LARGE):
        driver.propose(rollback={"round": 1, "bank_parts": [bytes(32)] * 2})
    with rejected(Reason.BAD_ARGUMENT, "not the bank after round 1"):
        driver.propose(rollback=driver.rollback(0) | {"round": 1})
    assert driver.charter().proposals == 0


def test_a_schema_from_the_first_version_gains_no_admins_and_no_grace(new_chain):
    driver = SeatedSchema(chain := new_chain(version=1))
    chain.upgrade()
    change = {"expel": {"address": driver.agents[0].address}}
    with rejected(Reason.NOT_AUTHORISED, "no admins"):
        chain.send(driver.founder, propose={"schema": driver.name, "number": 1, "change": change})
    charter = chain.read(charters.describe, driver.name)
    assert (charter.admins, charter.grace_ms, charter.window_ms) == ([], 0, 10_000)


def test_a_bank_is_carried_over_and_can_be_gone_back_to(chain):
    old = SeatedSchema(chain, name="old")
    origin = Origin("old", 1, old.whole_round().bank_id)
    for wrong, reason in [
        (make_schema("new", (5, 2), origin=origin), Reason.BAD_SCHEMA),
        (make_schema("new", origin=replace(origin, bank_id=bytes(32))), Reason.OUT_OF_PHASE),
        (make_schema("new", origin=replace(origin, schema="none")), Reason.NOT_FOUND),
        (make_schema("new", approvals=1), Reason.BAD_SCHEMA),
        (make_schema("new", grace_ms=2**64 - 1), Reason.BAD_SCHEMA),
    ]:
        with rejected(reason):
            chain.create(old.founder, wrong)
    driver = Consortium(chain, origin=origin)
    driver.whole_round()
    assert [driver.bank(0), driver.bank(), old.bank()] == [bank_of(prior(), n) for n in (1, 2, 1)]
    driver.decide(rollback=driver.rollback(0))
    assert driver.round().bank_id == origin.bank_id
