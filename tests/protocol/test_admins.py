from dataclasses import replace

import pytest

from priorchain import v1 as pb
from priorchain.chain import proofs
from priorchain.priors.schema import Origin
from priorchain.protocol import charters, proposals
from priorchain.protocol.audit import audit
from priorchain.protocol.schemas import progress_of
from priorchain_ledger import Reason, merkle
from priorchain_ledger.hashing import sha256
from priorchain_ledger.money import Pool
from priorchain_ledger.records import ClosedRound, Event, Leaf, Seat
from tests.world import (
    ALICE,
    BANKER,
    BOB,
    HARMFUL,
    Room,
    bank_of,
    key,
    make_schema,
    prior,
    rejected,
    tokens,
)

ADMINS = (ALICE.address, BOB.address, BANKER.address)
MEMBERS = [key(f"code-{role}{n}").address for role in ("agent", "validator") for n in range(3)]


class Consortium(Room):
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
def room(chain):
    return Consortium(chain)


def test_a_member_is_admitted_once_enough_admins_approve(room):
    fourth = room.chain.enrol("fourth")
    number = room.propose(admit={"address": fourth.address})
    with rejected(Reason.ALREADY_ACTED):
        room.approve(number, ALICE)
    with rejected(Reason.NOT_AUTHORISED, "not an admin"):
        room.approve(number, room.founder)
    with rejected(Reason.NOT_AUTHORISED, "allow-list"):
        room.join(fourth)
    room.approve(number)
    room.join(fourth)
    assert room.status(number) == pb.PROPOSAL_STATUS_ENACTED
    assert room.charter().validators.allowed == [*MEMBERS, fourth.address]
    with rejected(Reason.OUT_OF_PHASE, "is enacted"):
        room.approve(number, BANKER)


def test_an_expelled_member_finishes_the_open_round_and_escapes_no_penalty(room):
    cheat = room.agents[0]
    room.submit()
    number = room.decide(expel={"address": cheat.address})
    assert room.status(number) == pb.PROPOSAL_STATUS_APPROVED
    room.validate({cheat: HARMFUL})
    room.appraise()
    assert room.submission(cheat).burned == tokens(25) == room.chain.held("", Pool.BURNED)
    with rejected(Reason.OUT_OF_PHASE, "admins' change"):
        room.seal(room.agents[1], prior())
    assert room.status(number) == pb.PROPOSAL_STATUS_ENACTED
    assert cheat.address not in [seat.address for seat in room.chain.scan(Seat)]
    with rejected(Reason.NOT_AUTHORISED):
        room.join(cheat)
    assert len(room.whole_round(dict.fromkeys(room.agents[1:], prior())).submissions) == 2


def test_expelling_the_last_member_opens_the_schema_to_nobody(chain):
    room = Consortium(chain, MEMBERS[:1], agents=1, validators=0)
    room.decide(expel={"address": MEMBERS[0]})
    assert room.charter().agents == pb.Access(open=False, expelled=MEMBERS[:1])
    with rejected(Reason.NOT_AUTHORISED):
        room.join(room.founder)


def test_an_open_schema_bars_only_the_expelled_and_only_in_that_role(chain):
    room = Consortium(chain, members=[])
    member = {"address": room.agents[0].address, "role": pb.ROLE_AGENT}
    room.decide(expel=member)
    room.join(room.founder)
    room.join(room.agents[0], pb.ROLE_VALIDATOR)
    with rejected(Reason.NOT_AUTHORISED):
        room.join(room.agents[0])
    room.decide(admit=member)
    room.join(room.agents[0])
    assert room.charter().agents == pb.Access(open=True)


def test_new_timing_counts_from_the_next_round(room):
    room.submit()
    room.decide(timing={"window_ms": 30_000, "interval_ms": 4_000})
    room.validate()
    assert room.round().closes_in_ms == 10_000
    room.appraise()
    room.chain.block()
    with rejected(Reason.OUT_OF_PHASE, "may open in"):
        room.seal(room.agents[0], prior())
    room.chain.wait(4_000)
    room.seal(room.agents[0], prior())
    assert (room.round().closes_in_ms, room.charter().grace_ms) == (30_000, 300_000)


def test_a_change_of_admins_ends_the_proposals_of_the_old_ones(room):
    room.submit()
    pending = room.propose(admit={"address": ALICE.address})
    room.decide(admins={"admins": [BANKER.address], "approvals": 1})
    behind = room.decide(admit={"address": BOB.address})
    room.validate()
    room.appraise()
    room.chain.block()
    assert {room.status(pending), room.status(behind)} == {pb.PROPOSAL_STATUS_SUPERSEDED}
    with rejected(Reason.OUT_OF_PHASE, "superseded"):
        room.approve(pending, BANKER)
    with rejected(Reason.NOT_AUTHORISED):
        room.propose(admit={"address": BOB.address})
    room.propose(BANKER, admit={"address": ALICE.address})
    assert room.charter().agents.allowed == [*MEMBERS, ALICE.address]


@pytest.mark.parametrize(("late", "reason"), [(0, ""), (1, "EXPIRED")])
def test_a_proposal_expires_by_the_calendar(room, late, reason):
    number = room.propose(admit={"address": BOB.address})
    raw = room.chain.sign(BOB, approve={"schema": room.name, "number": number})
    (outcome,) = room.chain.block(raw, after_ms=proposals.DEFAULT_LIFETIME_MS + late).outcomes
    assert outcome.reason == reason
    assert (room.status(number) == pb.PROPOSAL_STATUS_EXPIRED) == bool(late)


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
    room = Consortium(chain, agents=0, validators=0)
    with rejected(reason):
        room.propose(**change)
    assert room.charter().proposals == 0


def test_the_admins_can_name_only_so_many(new_chain):
    room = Consortium(new_chain(max_allowed=1), [], agents=0, validators=0)
    for who in (ALICE, BOB):
        room.decide(expel={"address": who.address})
    with rejected(Reason.LIMIT_REACHED):
        room.propose(expel={"address": BANKER.address})
    room.decide(admit={"address": BOB.address})


def test_a_rollback_is_a_new_provable_round_and_history_stays(room):
    chain, good, bad = room.chain, prior("+-0+0"), prior("--+++")
    for one in (good, bad):
        room.whole_round(dict.fromkeys(room.agents, one))
    history, banks = chain.scan(ClosedRound), [room.bank(number) for number in range(3)]
    number = room.decide(rollback=room.rollback(1))

    record, progress = room.round(), chain.read(progress_of, room.name)
    assert (record.number, record.outcome) == (3, pb.OUTCOME_ROLLED_BACK)
    assert (record.restored_round, record.proposal, progress.last_accepted) == (1, number, 3)
    assert record.bank_id == progress.bank_id == bank_of(good).id
    label, value = proofs.round_leaf(room.name, 3, chain.scan(ClosedRound)[2].data)
    (leaf,) = chain.scan(Leaf, label)
    siblings = chain.read(merkle.prove, leaf)
    assert merkle.proven_root(label, value, leaf.position, siblings) == chain.machine.head.root
    chain.block()
    kinds = [pb.RoundEvent.FromString(event.data).kind for event in chain.scan(Event)[-2:]]
    assert kinds == [pb.EVENT_KIND_ROUND_CLOSED, pb.EVENT_KIND_INTERVAL_ENDED]

    assert room.whole_round(dict.fromkeys(room.agents, good)).number == 4
    assert chain.scan(ClosedRound)[:2] == history
    assert [room.bank(n) for n in range(5)] == [*banks, bank_of(good), bank_of(good, 2)]
    room.decide(rollback=room.rollback(0))
    assert room.bank() == banks[0]
    assert audit(chain.store).head == chain.machine.head


def test_a_rollback_waits_for_the_open_round_and_undoes_that_too(room):
    room.whole_round()
    room.submit()
    room.decide(rollback=room.rollback(0))
    with rejected(Reason.LIMIT_REACHED, "already waits"):
        room.propose(rollback=room.rollback(0))
    room.validate()
    room.appraise()
    room.chain.block()
    assert (room.round(2).outcome, room.round().number) == (pb.OUTCOME_ACCEPTED, 3)
    assert room.bank() == room.bank(0)


def test_a_rollback_takes_only_the_bank_that_the_round_recorded(room):
    room.whole_round()
    room.whole_round()
    with rejected(Reason.NOT_FOUND, "not been stored"):
        room.propose(rollback={"round": 1, "bank_parts": [bytes(32)]})
    with rejected(Reason.TOO_LARGE):
        room.propose(rollback={"round": 1, "bank_parts": [bytes(32)] * 2})
    with rejected(Reason.BAD_ARGUMENT, "not the bank after round 1"):
        room.propose(rollback=room.rollback(0) | {"round": 1})
    assert room.charter().proposals == 0


def test_a_schema_from_the_first_version_gains_no_admins_and_no_grace(new_chain):
    room = Room(chain := new_chain(version=1))
    chain.upgrade()
    change = {"expel": {"address": room.agents[0].address}}
    with rejected(Reason.NOT_AUTHORISED, "no admins"):
        chain.send(room.founder, propose={"schema": room.name, "number": 1, "change": change})
    charter = chain.read(charters.describe, room.name)
    assert (charter.admins, charter.grace_ms, charter.window_ms) == ([], 0, 10_000)


def test_a_bank_is_carried_over_and_can_be_gone_back_to(chain):
    old = Room(chain, name="old")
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
    room = Consortium(chain, origin=origin)
    room.whole_round()
    assert [room.bank(0), room.bank(), old.bank()] == [bank_of(prior(), n) for n in (1, 2, 1)]
    room.decide(rollback=room.rollback(0))
    assert room.round().bank_id == origin.bank_id
