import pytest

from priorchain import v1 as pb
from priorchain_ledger.records import Excused, Grace
from tests.in_process import GOOD, WORTHWHILE, SeatedSchema, prior, tokens

WINDOW, GRACE = 60_000, 2_000


@pytest.fixture
def version():
    return 2


def new_room(chain, **seats):
    return SeatedSchema(chain, window_ms=WINDOW, fields={"grace_ms": GRACE}, **seats)


@pytest.mark.parametrize(("absent", "wait"), [(500, GRACE), (501, WINDOW - 1)])
def test_the_grace_period_begins_once_two_thirds_of_the_stake_has_acted(chain, absent, wait):
    driver = new_room(chain, agents=[500, 500, absent])
    driver.seal(driver.agents[0], prior())
    assert driver.round().closes_in_ms == WINDOW
    chain.send(driver.agents[1], pass_round={"schema": driver.name, "round": 1})
    assert driver.round().closes_in_ms == wait


def test_a_late_seat_may_act_in_the_grace_period_and_does_not_lengthen_it(chain):
    driver = new_room(chain, agents=[400, 100, 100])
    driver.seal(driver.agents[0], prior())
    chain.wait(GRACE - 2)
    driver.seal(driver.agents[1], prior())
    assert (driver.round().window, driver.round().closes_in_ms) == (pb.WINDOW_SEAL, 1)
    chain.block()
    assert (driver.round().window, driver.round().closes_in_ms) == (pb.WINDOW_OPEN, WINDOW)


def test_the_grace_period_never_cuts_off_a_ballot_that_the_quorum_needs(chain):
    driver = new_room(chain, validators=[100] * 4)
    driver.submit()
    openings = {v: driver.seal(v, [GOOD] * 3, pb.PHASE_VALIDATE) for v in driver.validators[:3]}
    chain.wait(GRACE)
    for validator in driver.validators[:2]:
        chain.send(validator, open=openings[validator])
    assert driver.round().closes_in_ms == WINDOW - 2


def test_an_absent_member_costs_a_round_one_grace_period_in_each_role(chain):
    driver = new_room(chain)
    start = chain.machine.head.running_time
    driver.submit(dict.fromkeys(driver.agents[:2], prior()))
    driver.validate(by=driver.validators[:2])
    waited = chain.machine.head.running_time
    assert waited - start < 2 * 5_000 + 100  # each wait is one block of 5 s here
    assert set(driver.round().awaited) == {validator.address for validator in driver.validators[:2]}
    driver.appraise(by=driver.validators[:2])
    assert chain.machine.head.running_time - waited == 2
    record = driver.round()
    assert (record.outcome, len(record.appraisals)) == (pb.OUTCOME_ACCEPTED, 3)
    assert record.sybil_bound.seated_stake == tokens(300)
    assert chain.scan(Excused) == chain.scan(Grace) == []
    driver.submit()
    assert len(driver.round().awaited) == 3


@pytest.mark.parametrize(
    ("returns", "outcome"), [(True, pb.OUTCOME_ACCEPTED), (False, pb.OUTCOME_VOID)]
)
def test_a_seat_that_is_not_awaited_still_counts_in_the_quorum(chain, returns, outcome):
    driver = new_room(chain)
    first, _, late = driver.validators
    driver.submit()
    driver.validate(by=driver.validators[:2])
    driver.play(pb.PHASE_APPRAISE, dict.fromkeys([late, first] if returns else [first], WORTHWHILE))
    assert driver.round().outcome == outcome
