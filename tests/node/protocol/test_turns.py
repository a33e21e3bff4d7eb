import struct

import pytest

from priorchain import v1 as pb
from priorchain.priors import Prior
from priorchain_ledger import Reason
from priorchain_ledger.money import Pool
from priorchain_ledger.records import OpenRound
from tests.in_process import BOTH_VERSIONS, GOOD, SeatedSchema, prior, rejected, tokens

pytestmark = BOTH_VERSIONS


def test_a_round_needs_a_validator(chain):
    driver = SeatedSchema(chain, validators=0)
    with rejected(Reason.NO_VALIDATOR):
        driver.seal(driver.agents[0], prior())


def test_only_a_seated_agent_that_can_pay_its_bond_opens_a_round(chain, driver):
    poor = driver.agents[0]
    chain.send(poor, stake={"amount": tokens(75) + 1})
    with rejected(Reason.BALANCE_TOO_LOW, "cannot lock a bond of 25"):
        driver.seal(poor, prior())
    with rejected(Reason.NOT_SEATED):
        driver.seal(driver.validators[0], prior())
    with rejected(Reason.OUT_OF_PHASE):
        chain.send(driver.agents[1], pass_round={"schema": driver.name, "round": 1})
    assert chain.scan(OpenRound) == []


def test_the_bond_is_the_larger_of_25_tokens_and_a_hundredth_of_the_stake(chain):
    driver = SeatedSchema(chain, agents=[2_400, 2_600])
    driver.submit()
    assert [chain.held(agent, Pool.BONDED) for agent in driver.agents] == [tokens(25), tokens(26)]


def test_the_next_round_waits_for_the_interval(chain):
    driver = SeatedSchema(chain, interval_ms=8_000)
    driver.whole_round()
    assert chain.machine.due_in_ms() == 8_000
    chain.wait(7_998)
    with rejected(Reason.OUT_OF_PHASE, "may open in 1 ms"):
        driver.seal(driver.agents[0], prior())
    driver.seal(driver.agents[0], prior())
    assert (driver.round().window, chain.machine.due_in_ms()) == (pb.WINDOW_SEAL, 10_000)


def test_anything_out_of_phase_is_refused_and_says_where_the_round_is(chain, driver):
    first, second, _ = driver.agents
    opening = driver.seal(first, prior())
    with rejected(Reason.OUT_OF_PHASE, r"is at round 1 \(submit, seal window\)"):
        chain.send(first, open=opening)
    with rejected(Reason.OUT_OF_PHASE):
        driver.seal(driver.validators[0], [GOOD], pb.PHASE_VALIDATE)
    with rejected(Reason.OUT_OF_PHASE):
        chain.send(second, pass_round={"schema": driver.name, "round": 2**64 - 1})
    driver.finish_window(pb.PHASE_SUBMIT, pb.WINDOW_SEAL)
    with rejected(Reason.OUT_OF_PHASE):
        driver.seal(second, prior())
    with rejected(Reason.OUT_OF_PHASE, "sealed nothing"):
        chain.send(second, open=opening)
    assert driver.round().awaited == [first.address]
    assert chain.held(second) == tokens(100)


def test_a_copied_seal_cannot_be_opened_with_the_copied_opening(chain, driver):
    author, copier, _ = driver.agents
    opening = driver.seal(author, prior())
    seal = pb.Seal(
        schema=driver.name, round=1, phase=opening.phase, digest=driver.submission(author).seal
    )
    chain.send(copier, seal=seal)
    driver.finish_window(pb.PHASE_SUBMIT, pb.WINDOW_SEAL)
    chain.send(author, open=opening)
    with rejected(Reason.SEAL_MISMATCH):
        chain.send(copier, open=opening)


def test_a_wrong_opening_can_be_corrected(chain):
    driver = SeatedSchema(chain, agents=1)
    opening = driver.seal(driver.agents[0], prior())
    with rejected(Reason.SEAL_MISMATCH):
        chain.send(driver.agents[0], open=driver.opening(prior("-----")))
    chain.send(driver.agents[0], open=opening)
    assert driver.submission(driver.agents[0]).prior_id == prior().id


def sparse(*entries):
    return struct.pack(f"<4s{5 + len(entries)}I", b"PRI\x01", 2, 64, len(entries), 1, 1, *entries)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (prior().data[:16] + struct.pack("<I", 8_000_001) + prior().data[20:], "scale"),
        (prior().data + b"\0", "length"),
        (sparse(2, 2), "repeated or out of order"),
        (sparse(4, 2), "repeated or out of order"),
        (prior().data[:-1] + b"\x80", "padding bit"),
        (Prior.from_signs([[1]], [1]).data, "the schema's is"),
    ],
)
def test_a_malformed_prior_burns_its_bond_and_the_others_are_aggregated(
    chain, driver, content, cause
):
    culprit, *others = driver.agents
    refusal, *_ = driver.submit({culprit: content} | dict.fromkeys(others, prior()))
    assert refusal.reason == Reason.MALFORMED_PRIOR
    assert cause in refusal.message
    driver.validate()
    assert driver.aggregate() == prior()
    assert driver.submission(culprit).offence == pb.CAUSE_MALFORMED_PRIOR
    assert (chain.held(culprit), chain.held(culprit, Pool.BONDED)) == (tokens(75), 0)


@pytest.mark.parametrize("ballot", [[GOOD] * 2, [GOOD] * 4, [0, 0, -16_000_001], b"\xff"])
def test_a_malformed_ballot_counts_as_absent(driver, ballot):
    driver.submit()
    careful, *careless = driver.validators
    outcomes = driver.play(
        pb.PHASE_VALIDATE, {careful: driver.ballot()} | dict.fromkeys(careless, ballot)
    )
    assert [outcome.reason for outcome in outcomes] == ["", *[Reason.MALFORMED_BALLOT] * 2]
    assert driver.round().outcome == pb.OUTCOME_VOID
