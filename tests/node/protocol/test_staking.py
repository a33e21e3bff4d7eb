from priorchain import v1 as pb
from priorchain_ledger import Amount, Reason
from priorchain_ledger.money import MAX_UNBONDINGS, Pool
from priorchain_ledger.records import Holding
from tests.in_process import ALICE, BOTH_VERSIONS, NODE, SeatedSchema, prior, rejected, tokens

pytestmark = BOTH_VERSIONS


def test_decimal_stakes_add_up_and_leave_exactly(chain):
    for amount in ("1.001", "4.1"):
        chain.send(ALICE, stake={"amount": Amount.parse(amount)})
    assert str(chain.held(ALICE, Pool.STAKED)) == "5.101"
    chain.send(ALICE, unstake={"amount": chain.held(ALICE, Pool.STAKED)})
    assert chain.held(ALICE, Pool.STAKED) == 0


def test_one_unit_too_many_changes_nothing(chain):
    before = chain.scan(Holding)
    with rejected(Reason.BALANCE_TOO_LOW, "cannot stake 1000.000001: the balance is 1000"):
        chain.send(ALICE, stake={"amount": tokens(1_000) + 1})
    with rejected(Reason.STAKE_TOO_LOW):
        chain.send(NODE, unstake={"amount": tokens(1_000) + 1})
    assert chain.scan(Holding) == before


def test_each_unbonding_ends_on_its_own_time(chain):
    chain.send(NODE, unstake={"amount": tokens(10)})
    chain.send(NODE, unstake={"amount": tokens(1)})
    assert chain.machine.due_in_ms() == 19_999
    chain.wait(19_998)
    for free in (0, 10, 11):
        assert chain.held(NODE) == tokens(free)
        chain.wait(1)
    assert chain.machine.due_in_ms() is None


def test_unbondings_are_limited(chain):
    for _ in range(MAX_UNBONDINGS):
        chain.send(NODE, unstake={"amount": 1})
    with rejected(Reason.LIMIT_REACHED):
        chain.send(NODE, unstake={"amount": 1})


def test_unbonding_outlasts_a_round_that_counts_the_stake(chain):
    driver = SeatedSchema(chain, window_ms=60_000)
    agent = driver.agents[0]
    driver.seal(agent, prior())
    chain.send(agent, unstake={"amount": tokens(100)})
    chain.wait(30_000)
    assert chain.held(agent, Pool.UNBONDING) == tokens(100)
    assert chain.machine.due_in_ms() > 0  # or an engine would spin
    chain.wait(100_000)
    assert driver.round().outcome == pb.OUTCOME_EMPTY
    assert chain.held(agent, Pool.UNBONDING) == 0
