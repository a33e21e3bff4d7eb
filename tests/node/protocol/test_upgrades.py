from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from priorchain import v1 as pb
from priorchain.chain import dialects, transactions, wire
from priorchain.chain.signals import NEWEST_VERSION, Signal
from priorchain.chain.transactions import MAX_LIFETIME_MS
from priorchain.node.protocol import upgrades, versions
from priorchain.node.protocol.audit import audit
from priorchain.node.protocol.blocks import check_block
from priorchain.node.protocol.versions import UnsupportedVersion
from priorchain_ledger import Fault, Reason
from priorchain_ledger.money import Pool
from priorchain_ledger.records import OpenRound, Receipt
from tests.in_process import (
    ALICE,
    BANKER,
    BOB,
    CHAIN_ID,
    NODE,
    OTHER_NODE,
    SeatedSchema,
    key,
    make_schema,
    prior,
    rejected,
    tokens,
)

PAYMENT = pb.Action(transfer={"recipient": BOB.address, "amount": 1})
UNKNOWN = "fields that this protocol version does not know"


def status(chain):
    return chain.read(upgrades.describe, chain.genesis, chain.machine.head.height)


def third_node(chain, stake):
    owner = chain.enrol("third", tokens(stake))
    consent = key("third node").sign(transactions.node_consent(CHAIN_ID, owner.address))
    chain.send(owner, register_node={"node_key": key("third node").public, "signature": consent})
    return owner


def signed(chain, body):
    return transactions.sign(ALICE, CHAIN_ID, chain.machine.next_nonce(ALICE.address), body)


def test_clients_and_nodes_agree_on_the_newest_version():
    assert max(versions.VERSIONS) == NEWEST_VERSION


@pytest.mark.parametrize(("silent", "is_enough"), [(400, True), (401, False)])
def test_five_sixths_of_the_power_must_signal(new_chain, silent, is_enough):
    chain = new_chain(engine="cometbft")
    third_node(chain, silent)
    chain.signal(NODE)
    chain.signal(ALICE)  # she has no node
    assert not status(chain).HasField("start_height")
    chain.signal(OTHER_NODE)
    assert (status(chain).signalled_power, status(chain).needed_power) == (2_000, 2_001 - is_enough)
    assert status(chain).HasField("start_height") == is_enough


def test_it_starts_once_every_signal_that_it_needs_has_had_its_delay(chain):
    chain.signal(third_node(chain, 400), delay=1_000)
    chain.signal(NODE, delay=5)
    start = chain.machine.head.height + 5
    chain.signal(OTHER_NODE, delay=0)
    assert (status(chain).start_height, chain.machine.due_in_ms()) == (start, 1_000)
    while chain.machine.head.height + 1 < start:
        assert not chain.machine.fence()
        chain.block()
        chain.restart()
    assert chain.block(*chain.machine.fence()).version == 2
    assert (status(chain).version, status(chain).since_height) == (2, start)
    assert (chain.machine.fence(), chain.machine.due_in_ms()) == ([], None)


def test_a_signal_can_be_withdrawn(chain):
    chain.signal(NODE)
    chain.signal(OTHER_NODE, delay=9)
    address = Signal(2, status(chain).start_height).address
    chain.send(OTHER_NODE, revoke={"operator": address})
    assert not status(chain).HasField("start_height")


def test_no_stranger_upgrades_an_embedded_chain_without_its_orderer(chain):
    chain.signal(third_node(chain, 1_000_000))
    assert not status(chain).HasField("start_height")
    chain.signal(NODE, delay=50)
    assert status(chain).start_height == chain.machine.head.height + 50


def test_the_fence_is_a_block_that_the_first_version_refuses_and_is_valid_only_when_due(chain):
    chain.signal(NODE, delay=0)
    chain.signal(OTHER_NODE, delay=2)
    with pytest.raises(Fault, match="more than 2000 transactions"):
        chain.block(*[b"2"] * 2_001)
    chain.block()
    fence = chain.next_block(*chain.machine.fence())
    with pytest.raises(Fault, match="more than 2000 transactions"):
        check_block(fence, chain.machine.head, chain.genesis.parameters)
    chain.machine.check_proposal(fence)
    assert len(chain.apply(fence).outcomes) == 2_001


def test_a_block_that_puts_the_fence_off_gets_no_vote_but_is_followed(chain):
    chain.signal(NODE, delay=0)
    chain.signal(OTHER_NODE, delay=0)
    with pytest.raises(Fault, match="should begin protocol 2"):
        chain.machine.check_proposal(chain.next_block())
    assert chain.block().version == 1
    assert chain.block(*chain.machine.fence()).version == 2


def test_a_node_stops_before_a_version_that_it_lacks(chain):
    while chain.machine.version < NEWEST_VERSION:
        chain.upgrade()
    chain.signal(NODE, NEWEST_VERSION + 1, delay=0)
    chain.signal(OTHER_NODE, NEWEST_VERSION + 1, delay=2)
    head = chain.block().head
    cause = f"block {head.height + 1} needs protocol version {NEWEST_VERSION + 1}.* install"
    for step in (chain.block, chain.machine.fence):
        with pytest.raises(UnsupportedVersion, match=cause):
            step()
    chain.restart()
    assert chain.machine.head == head


@pytest.mark.parametrize("windows", range(6))
def test_a_round_that_is_open_finishes_and_keeps_its_bonds(chain, windows):
    driver, closed = SeatedSchema(chain), 0

    def deliver(window, raws):
        nonlocal closed
        first, *rest = raws.values()
        chain.run(first)
        if closed == windows:
            assert chain.upgrade().version == 2
        chain.run(*rest)
        closed += 1

    driver.play_phase(pb.PHASE_SUBMIT, dict.fromkeys(driver.agents, prior()), deliver)
    driver.play_phase(pb.PHASE_VALIDATE, dict.fromkeys(driver.validators, driver.ballot()), deliver)
    driver.play_phase(pb.PHASE_APPRAISE, dict.fromkeys(driver.validators, [9_000] * 7), deliver)
    assert (chain.machine.version, driver.round().outcome) == (2, pb.OUTCOME_ACCEPTED)
    assert chain.held("", Pool.BURNED) == 0
    assert driver.whole_round().outcome == pb.OUTCOME_ACCEPTED
    assert audit(chain.store).head == chain.machine.head


@pytest.mark.parametrize(
    ("release", "dialect", "count"), [("0.1", dialects.FIRST, 21), ("0.2", dialects.SECOND, 31)]
)
def test_a_version_knows_exactly_the_fields_of_its_release(release, dialect, count):
    image = Path(__file__).parents[2] / "compatibility" / release / "api.binpb"
    files = FileDescriptorSet.FromString(image.read_bytes()).file
    released = {m.name: {f.number for f in m.field} for file in files for m in file.message_type}
    kinds = (pb.Transaction, pb.Body, pb.Schema, pb.Ballot)
    waiting = [dialect.decode(kind, b"").DESCRIPTOR for kind in kinds]
    for message in waiting:
        assert set(message.fields_by_number) == released[message.name]
        waiting += [field.message_type for field in message.fields if field.message_type]
    assert len(waiting) == count


@pytest.mark.parametrize(
    "action",
    [{"unjail": {}}, {"approve": {}}, {"propose": {}}, {"expires": 9, "stake": {"amount": 1}}],
)
def test_the_first_version_refuses_later_fields_for_free(new_chain, action):
    chain = new_chain(fee="1")
    raw = chain.sign(ALICE, **action)
    for send in (chain.check, chain.run):
        with rejected(Reason.UNDECODABLE, UNKNOWN):
            send(raw)
    assert (chain.held(ALICE), chain.scan(Receipt)) == (tokens(1_000), [])


@pytest.mark.parametrize("later", [{"grace_ms": 5_000}, {"rules": {"min_signal": 1}}])
def test_the_first_version_refuses_a_schema_with_later_fields(chain, later):
    with rejected(Reason.BAD_SCHEMA, UNKNOWN):
        chain.create(chain.enrol("founder"), make_schema(**later))


def test_a_later_action_is_refused_even_where_an_earlier_one_replaces_it(chain):
    hidden = wire.encode(pb.Body(action={"unjail": {}}))
    with rejected(Reason.UNDECODABLE, UNKNOWN):
        chain.run(signed(chain, hidden + transactions.build_body(ALICE, PAYMENT, b"")))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda body: wire.encode(pb.Body(salt=b"replaced")) + body,
        lambda body: body[45:] + body[:45],
        lambda body: b"\x0a\xab\x00" + body[2:],
    ],
    ids=["a field twice", "fields out of order", "a padded length"],
)
def test_only_the_first_version_runs_a_body_that_is_not_canonical(chain, spoil):
    chain.run(signed(chain, spoil(transactions.build_body(ALICE, PAYMENT, b"1"))))
    chain.upgrade()
    raw = signed(chain, spoil(transactions.build_body(ALICE, PAYMENT, b"2")))
    for send in (chain.check, chain.run):
        with rejected(Reason.UNDECODABLE, "not encoded canonically"):
            send(raw)
    assert chain.held(BOB) == tokens(1_000) + 1


def test_a_transaction_runs_until_its_expiry_and_is_then_refused_with_or_without_a_receipt(chain):
    expires = chain.upgrade().head.running_time + 10
    first, second = (chain.sign(who, expires=expires, stake={"amount": 1}) for who in (ALICE, BOB))
    assert chain.block(first, after_ms=10).outcomes[0].expires == expires
    assert [outcome.reason for outcome in chain.block(first, second).outcomes] == ["EXPIRED"] * 2


def test_an_expiry_is_at_most_an_hour_ahead(chain):
    latest = chain.upgrade().head.running_time + MAX_LIFETIME_MS
    assert chain.check(chain.sign(BANKER, expires=latest, stake={"amount": 1}))
    for expires in (latest + 1, 2**64 - 1):
        with rejected(Reason.BAD_ARGUMENT, "more than an hour"):
            chain.check(chain.sign(ALICE, expires=expires, stake={"amount": 1}))


@pytest.mark.slow
def test_under_the_first_version_a_thousand_schemas_due_at_once_close_one_per_block(chain):
    owner = chain.enrol("owner", spare=tokens(25_000))
    actions = []
    for name in (f"s{number:04}" for number in range(1_000)):
        actions += [
            {"create_schema": {"definition": wire.encode(make_schema(name).to_wire())}},
            {"join": {"schema": name, "role": pb.ROLE_AGENT}},
            {"join": {"schema": name, "role": pb.ROLE_VALIDATOR}},
            {"seal": {"schema": name, "round": 1, "phase": pb.PHASE_SUBMIT, "digest": bytes(32)}},
        ]
    raws = [chain.sign(owner, nonce=2 + index, **action) for index, action in enumerate(actions)]
    chain.run(*raws[:2_000])
    chain.run(*raws[2_000:])
    for blocks in range(2, 5):
        moved_on = [r.schema for r in chain.scan(OpenRound) if r.window == pb.WINDOW_OPEN]
        assert moved_on == [f"s{number:04}" for number in range(blocks)]
        assert chain.machine.due_in_ms() == 0
        chain.block()
