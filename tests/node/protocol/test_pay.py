"""Schemas that pay for work."""

import random

import pytest

from priorchain import v1 as pb
from priorchain.chain.standings import standings_in, why_agent_unpaid, why_validator_unpaid
from priorchain.priors.pay import CHECKS, MAX_CHECK, verdict_of
from priorchain_ledger import Reason
from tests.in_process import GOOD, USELESS, SeatedSchema, make_schema, rejected, tokens

MEASURED = random.Random(0).choices(range(-MAX_CHECK, MAX_CHECK), k=CHECKS)


def ballot(work=(True, True, True), checks=MEASURED, gains=(GOOD,) * 3):
    return pb.Ballot(gains=gains, work=work, checks=checks)


def played(driver, *ballots):
    driver.submit()
    driver.play(pb.PHASE_VALIDATE, dict(zip(driver.validators, ballots, strict=True)))
    driver.appraise()
    return driver.round()


@pytest.fixture
def version():
    return 3


@pytest.mark.parametrize(("stake", "is_paid"), [(200, True), (199, False)])
def test_a_third_of_the_checked_stake_must_find_a_prior_to_be_work(chain, stake, is_paid):
    driver = SeatedSchema(chain, validators=[stake, 400, 300], pays_for_work=True)
    lazy = ballot(checks=[7] * CHECKS)  # its word does not count
    record = played(driver, ballot([True, True, False]), ballot([True, False, False]), lazy)
    first, second, third = record.submissions
    assert (first.reward > 0, second.reward > 0, third.reward) == (True, is_paid, 0)
    assert why_agent_unpaid(record, third) == "not found to be its own work"
    assert third.weight == first.weight  # pay never changes the bank
    paid = {vote.address for vote in record.appraisals if vote.reward}
    assert paid == {who.address for who in driver.validators[:2]}
    assert [
        why_validator_unpaid(record, vote) for vote in record.validations if not vote.is_checked
    ] == ["failed the checks"]


def test_work_that_fails_the_gate_is_not_paid(chain):
    driver = SeatedSchema(chain, pays_for_work=True)
    record = played(driver, *[ballot(gains=[GOOD, GOOD, USELESS])] * 3)
    assert [turn.reward for turn in record.submissions] == [tokens(25), tokens(25), 0]
    unpaid = [dict(one.unpaid) for one in standings_in([record]) if one.unpaid]
    assert unpaid == [{"agent: failed the gate": 1}]


@pytest.mark.parametrize(
    "ballots",
    [[ballot([False] * 3)] * 3, [ballot(), ballot((), ()), ballot((), ())]],
    ids=["only copies", "half of the stake is not checked"],
)
def test_nobody_is_paid_for_a_round_without_proven_work(chain, ballots):
    driver = SeatedSchema(chain, pays_for_work=True)
    record = played(driver, *ballots)
    assert record.outcome == pb.OUTCOME_ACCEPTED
    assert not any(turn.reward for turn in (*record.submissions, *record.appraisals))


def test_guessed_checks_hardly_ever_pass_and_rough_ones_do():
    chance = random.Random(1)

    def passes(checks):
        return verdict_of([ballot(), ballot(), ballot(checks=checks)], [1] * 3).is_checked[2]

    guesses = (chance.choices(range(-MAX_CHECK, MAX_CHECK), k=CHECKS) for _ in range(2_000))
    assert sum(map(passes, guesses)) <= 2
    assert passes([one // 2 + chance.randint(-250, 250) for one in MEASURED])
    assert not passes([-one for one in MEASURED])


@pytest.mark.parametrize(
    "bad", [ballot([True]), ballot(checks=()), ballot(checks=[MAX_CHECK + 1] * CHECKS), ballot(())]
)
def test_a_ballot_with_half_a_verdict_is_malformed(chain, bad):
    driver = SeatedSchema(chain, pays_for_work=True)
    driver.submit()
    outcomes = driver.play(
        pb.PHASE_VALIDATE, dict(zip(driver.validators, [bad, ballot(), ballot()], strict=True))
    )
    assert [outcome.reason for outcome in outcomes] == [Reason.MALFORMED_BALLOT, "", ""]


def test_the_second_protocol_refuses_all_of_it_and_its_schemas_keep_their_terms(new_chain):
    chain = new_chain(version=2)
    driver = SeatedSchema(chain)
    with rejected(Reason.BAD_SCHEMA, "does not know"):
        chain.create(driver.founder, make_schema("other", rules={"pays_for_work": True}))
    driver.submit()
    plain = driver.ballot()
    outcomes = driver.play(
        pb.PHASE_VALIDATE, dict(zip(driver.validators, [ballot(), plain, plain], strict=True))
    )
    assert outcomes[0].reason == Reason.MALFORMED_BALLOT
    assert chain.upgrade().version == 3  # in the middle of the round
    driver.appraise()
    for record in (driver.round(), played(driver, *[ballot([False] * 3)] * 3)):
        assert all(turn.reward and not turn.HasField("is_work") for turn in record.submissions)
