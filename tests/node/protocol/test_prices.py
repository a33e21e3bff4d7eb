"""Work and state under version 2."""

import pytest

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.keys import node_id
from priorchain.chain.transactions import node_consent
from priorchain.node.protocol import work
from priorchain_ledger import Amount, Reason
from priorchain_ledger.money import Pool
from priorchain_ledger.records import CurrentBank, OpenRound, Payout, Receipt
from tests.in_process import (
    ALICE,
    BANKER,
    BOB,
    CHAIN_ID,
    HARMFUL,
    NODE,
    SeatedSchema,
    key,
    make_schema,
    prior,
    rejected,
    tokens,
)

FEES = {"fee": "0.001", "fee_per_byte": "0.000001"}


@pytest.fixture
def version():
    return 2


def in_order(chain, who, actions):
    first = chain.machine.next_nonce(who.address)
    return [chain.sign(who, nonce=nonce, **action) for nonce, action in enumerate(actions, first)]


def run_all(chain, who, actions):
    raws = in_order(chain, who, actions)
    while raws:
        outcomes = chain.block(*raws).outcomes
        assert {outcome.reason for outcome in outcomes} <= {"", Reason.LIMIT_REACHED}
        raws = [raw for raw, outcome in zip(raws, outcomes, strict=True) if outcome.reason]


def creation(schema):
    return {"create_schema": {"definition": wire.encode(schema.to_wire())}}


def open_rounds(chain, count):
    """One account's rounds, each waiting only for its opening, and all due at the same time."""
    owner, names = chain.enrol("many", spare=tokens(10_000)), [f"s{n}" for n in range(count)]
    run_all(chain, owner, (creation(make_schema(name)) for name in names))
    run_all(chain, owner, ({"join": {"schema": n, "role": r}} for n in names for r in (1, 2)))
    seals = ({"seal": {"schema": n, "round": 1, "phase": 1, "digest": bytes(32)}} for n in names)
    run_all(chain, owner, seals)


def test_a_schema_pays_for_the_bank_that_it_can_come_to_hold(new_chain):
    chain = new_chain(**FEES)
    creator, schema = chain.enrol("creator", spare=tokens(20)), make_schema(shape=(2_049, 1_000))
    raw = chain.sign(creator, **creation(schema))
    (receipt,) = chain.block(raw).outcomes
    assert receipt.fee == 1_000 + len(raw) + 2_049_000 * 65 // 8 + 13
    before = chain.held(creator)
    with rejected(Reason.BALANCE_TOO_LOW, "store 16,648,138 bytes"):
        chain.create(creator, make_schema("another", (2_049, 1_000)))
    assert before - chain.held(creator) < Amount.parse("0.01")
    assert len(chain.scan(CurrentBank)) == 1


def test_a_refused_schema_pays_for_no_state(new_chain):
    chain = new_chain(**FEES)
    raw = chain.sign(ALICE, **creation(make_schema(shape=(2_049, 1_000))))
    (receipt,) = chain.block(raw).outcomes
    assert (receipt.reason, receipt.fee) == ("NOT_REGISTERED", 1_000 + len(raw))
    assert chain.held(ALICE) == tokens(1_000) - receipt.fee


def test_the_seal_that_opens_a_round_pays_for_its_record_and_a_sixteenth_of_a_bank(new_chain):
    driver = SeatedSchema(new_chain(**FEES), fields={"elements": 2_000})
    raws = [driver.sealed(agent, driver.opening(prior())) for agent in driver.agents[:2]]
    first, second = driver.chain.block(*raws).outcomes
    assert second.fee == 1_000 + len(raws[1])
    assert first.fee == 1_000 + len(raws[0]) + 320 * 128 + (10_000 * 65 // 8 + 13) // 16


@pytest.mark.parametrize("left", [0, 500])
def test_a_stake_pays_for_its_own_unstaking(new_chain, left):
    chain = new_chain(fee="0.001")
    chain.send(ALICE, stake={"amount": tokens(10)})
    spare = chain.held(ALICE) - 1_000 - left
    chain.send(ALICE, transfer={"recipient": BOB.address, "amount": spare})
    with rejected(Reason.BALANCE_TOO_LOW):
        chain.send(ALICE, stake={"amount": 1})
    raw = chain.sign(ALICE, unstake={"amount": tokens(10)})
    assert chain.check(raw)
    chain.run(raw)
    chain.wait(20_000)
    assert (chain.held(ALICE), chain.held(ALICE, Pool.STAKED)) == (tokens(10) - 1_000 + left, 0)


def test_an_account_with_nothing_cannot_pay_to_unstake(new_chain):
    with rejected(Reason.BALANCE_TOO_LOW):
        new_chain(**FEES).send(key("nobody"), unstake={"amount": 1})


@pytest.mark.parametrize(("version", "rows"), [(1, ["47.5"]), (2, ["50", "47.5"])])
def test_each_payout_has_its_row(chain, rows):
    second = key("second key")
    consent = second.sign(node_consent(CHAIN_ID, NODE.address))
    chain.send(NODE, register_node={"node_key": second.public, "signature": consent})
    ids = [bytes.fromhex(node_id(node.public)) for node in (NODE, second)]
    chain.block(evidence=[pb.Evidence(node_id=accused) for accused in ids])
    assert chain.held("", Pool.BURNED) == Amount.parse("97.5")
    assert [str(payout.amount) for payout in chain.scan(Payout)] == rows


def test_a_padded_ballot_is_malformed(driver):
    driver.submit()
    padded = wire.encode(pb.Ballot(gains=[1])) * 3
    outcomes = driver.play(pb.PHASE_VALIDATE, dict.fromkeys(driver.validators, padded))
    assert {outcome.reason for outcome in outcomes} == {"MALFORMED_BALLOT"}


def test_a_full_block_of_transfers_fits_the_budget(chain):
    raw = chain.sign(BANKER, expires=10**6, transfer={"recipient": BOB.address, "amount": 10**14})
    budget = chain.machine.budget()
    assert all(budget.admit(raw) for _ in range(chain.genesis.parameters.max_block_transactions))


def test_what_is_past_the_budget_is_skipped_as_the_proposer_foresaw(chain, monkeypatch):
    monkeypatch.setattr(work, "BLOCK", 10_000)
    raws = in_order(chain, ALICE, [{"stake": {"amount": 1}}] * 100)
    fit = sum(map(chain.machine.budget().admit, raws))
    reasons = [outcome.reason for outcome in chain.block(*raws).outcomes]
    assert 0 < fit < 100
    assert reasons == [""] * fit + [Reason.LIMIT_REACHED] * (100 - fit)
    assert len(chain.scan(Receipt)) == chain.held(ALICE, Pool.STAKED) == fit
    chain.run(raws[fit])


@pytest.mark.slow
def test_300_due_rounds_delay_another_schema_by_one_block_at_most(chain):
    driver = SeatedSchema(chain, agents=1)
    open_rounds(chain, 300)
    chain.wait(9_000)
    chain.run(driver.sealed(driver.agents[0], driver.opening(prior())), after_ms=1_000)
    chain.block()
    assert driver.round().window == pb.WINDOW_OPEN


def test_neither_windows_nor_transactions_starve_the_other(chain, monkeypatch):
    open_rounds(chain, 30)
    monkeypatch.setattr(work, "BLOCK", 20_000)
    chain.wait(5_000)
    left, order = 30, [r.schema for r in sorted(chain.scan(OpenRound), key=lambda r: r.due)]
    while left:
        flood = in_order(chain, ALICE, [{"stake": {"amount": 1}}] * 100)
        outcomes = chain.block(*flood, after_ms=5_000).outcomes
        waiting = {r.schema for r in chain.scan(OpenRound)}
        assert sum(not outcome.reason for outcome in outcomes) >= 20
        assert 0 < left - len(waiting) < 30
        assert waiting == set(order[30 - len(waiting) :])
        left = len(waiting)


def test_a_window_that_needs_the_whole_budget_gets_a_block_to_itself(driver, monkeypatch):
    monkeypatch.setattr(work, "_TURN", work.BLOCK)
    opening = driver.opening(prior())
    driver.chain.run(*(driver.sealed(agent, opening) for agent in driver.agents))
    driver.chain.run(*(driver.chain.sign(agent, open=opening) for agent in driver.agents))
    assert driver.round().phase == pb.PHASE_SUBMIT
    (outcome,) = driver.chain.block(driver.chain.sign(ALICE, stake={"amount": 1})).outcomes
    assert (outcome.reason, driver.round().phase) == (Reason.LIMIT_REACHED, pb.PHASE_VALIDATE)


@pytest.mark.parametrize(
    ("gains", "is_paid"),
    [
        ([1_000, 500, 500], True),
        ([999, 999, 999], False),
        ([-1_000, 500, 500], True),
        ([1_000, -500, -500], True),
        ([-1_000, -1_000, 999], False),
        ([HARMFUL, HARMFUL, 9_000], False),
    ],
    ids=["a third", "noise", "a loss, past the gate", "below the gate", "only a loss", "burned"],
)
def test_an_agent_is_paid_if_a_third_of_the_votes_tell_its_prior_from_noise(chain, gains, is_paid):
    driver = SeatedSchema(chain, min_signal=1_000)
    driver.submit()
    ballots = [driver.ballot({driver.agents[0]: gain}) for gain in gains]
    driver.play(pb.PHASE_VALIDATE, dict(zip(driver.validators, ballots, strict=True)))
    driver.appraise()
    rewards = [driver.submission(agent).reward for agent in driver.agents]
    assert rewards == ([tokens(50) // 3] * 3 if is_paid else [0, tokens(25), tokens(25)])
