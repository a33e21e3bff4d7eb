from priorchain import v1 as pb
from priorchain.chain.parameters import DAY_MS
from priorchain_ledger import Reason
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Seat
from tests.in_process import (
    ALICE,
    BOTH_VERSIONS,
    HARMFUL,
    SeatedSchema,
    make_schema,
    prior,
    rejected,
    tokens,
)

pytestmark = BOTH_VERSIONS


def absences(driver, role=pb.ROLE_AGENT):
    return {seat.address: seat.absence for seat in driver.chain.scan(Seat, driver.name, role)}


def test_a_seat_needs_an_identity_and_the_minimum_stake(chain, driver):
    with rejected(Reason.NOT_REGISTERED):
        driver.join(ALICE)
    poor = chain.enrol("poor", tokens(100) - 1)
    with rejected(Reason.STAKE_TOO_LOW, "needs a stake of 100; the stake is 99.999999"):
        driver.join(poor)
    with rejected(Reason.ALREADY_EXISTS):
        driver.join(driver.agents[0])
    with rejected(Reason.BAD_ARGUMENT):
        driver.join(driver.founder, role=7)
    with rejected(Reason.NOT_SEATED):
        driver.leave(poor)


def test_an_allow_list_binds_only_its_role(chain):
    insider, outsider = chain.enrol("insider"), chain.enrol("outsider")
    chain.create(insider, make_schema(allowed_validators=(insider.address,)))
    chain.send(insider, join={"schema": "code", "role": pb.ROLE_VALIDATOR})
    chain.send(outsider, join={"schema": "code", "role": pb.ROLE_AGENT})
    with rejected(Reason.NOT_AUTHORISED):
        chain.send(outsider, join={"schema": "code", "role": pb.ROLE_VALIDATOR})


def test_when_seats_are_full_only_a_larger_stake_displaces_the_smallest(chain):
    driver = SeatedSchema(chain, agents=[200, 150], agent_seats=2)
    newcomer = chain.enrol("newcomer", tokens(150))
    with rejected(Reason.STAKE_TOO_LOW, "more than 150"):
        driver.join(newcomer)
    chain.send(newcomer, stake={"amount": 1})
    driver.join(newcomer)
    assert set(absences(driver)) == {driver.agents[0].address, newcomer.address}


def test_a_round_freezes_seats_and_stake(chain, driver):
    first, richer, poorer = driver.agents
    chain.send(poorer, unstake={"amount": 1})
    driver.seal(first, prior())
    chain.send(richer, stake={"amount": tokens(50)})
    driver.join(driver.founder)
    frozen = {turn.address: turn.stake for turn in driver.round().submissions}
    assert frozen == {first.address: tokens(100), richer.address: tokens(100)}
    with rejected(Reason.NOT_SEATED, "freeze"):
        driver.seal(driver.founder, prior())
    assert poorer.address not in absences(driver)


def test_leaving_and_unstaking_after_a_harmful_prior_escapes_nothing(chain, driver):
    culprit = driver.agents[0]
    driver.submit()
    driver.leave(culprit)
    chain.send(culprit, unstake={"amount": tokens(100)})
    with rejected(Reason.BALANCE_TOO_LOW):  # so it cannot be staked again through another key
        chain.send(culprit, transfer={"recipient": ALICE.address, "amount": tokens(100)})
    driver.validate({culprit: HARMFUL})
    driver.appraise()
    assert driver.submission(culprit).burned == tokens(25)
    assert (chain.held(culprit), chain.held(culprit, Pool.BONDED)) == (tokens(75), 0)


def test_joining_again_inherits_nothing_and_gives_no_second_turn(driver):
    returning, *others = driver.agents
    driver.whole_round(dict.fromkeys(others, prior()))
    assert absences(driver)[returning.address] > 0
    driver.seal(returning, prior())
    driver.leave(returning)
    driver.join(returning)
    assert absences(driver)[returning.address] == 0
    with rejected(Reason.ALREADY_ACTED):
        driver.seal(returning, prior("-----"))


def test_absence_grows_only_during_missed_rounds_until_the_seat_lapses(new_chain):
    chain = new_chain(max_window_ms=10_000, max_absence_ms=15_000)
    driver = SeatedSchema(chain)
    away, *present = driver.agents
    driver.whole_round(dict.fromkeys(present, prior()))
    missed = absences(driver)[away.address]
    assert 10_000 <= missed < 10_100
    chain.block(after_ms=30 * DAY_MS)
    chain.wait(60_000)
    assert absences(driver) == {away.address: missed} | {agent.address: 0 for agent in present}
    driver.whole_round(dict.fromkeys(present, prior()))
    assert away.address not in absences(driver)


def test_passing_clears_absence(driver):
    away, *present = driver.agents
    driver.whole_round(dict.fromkeys(present, prior()))
    driver.whole_round(dict.fromkeys(present, prior()), passing=[away])
    assert absences(driver)[away.address] == 0


def test_validators_are_not_absent_from_a_round_that_never_reached_them(driver):
    driver.submit(silent=driver.agents)
    assert driver.round().outcome == pb.OUTCOME_EMPTY
    assert set(absences(driver, pb.ROLE_VALIDATOR).values()) == {0}
