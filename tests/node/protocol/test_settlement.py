import pytest

from priorchain import v1 as pb
from priorchain.node.protocol import sybil
from priorchain_ledger import Amount
from priorchain_ledger.money import BURNED, Pool
from priorchain_ledger.records import Payout
from tests.in_process import (
    BOTH_VERSIONS,
    GOOD,
    USELESS,
    WORTHLESS,
    SeatedSchema,
    key,
    prior,
    tokens,
)

pytestmark = BOTH_VERSIONS


def rewards(driver):
    votes = {vote.address: vote.reward for vote in driver.round().appraisals}
    agents = [driver.submission(agent).reward for agent in driver.agents]
    return agents, [votes[validator.address] for validator in driver.validators]


def test_pay_goes_by_stake_to_those_who_passed_the_gate_whatever_their_quality(chain):
    driver = SeatedSchema(chain, agents=[100, 300, 100], validators=[100, 400])
    driver.whole_round(gains=dict(zip(driver.agents, [900_000, 41, USELESS], strict=True)))
    assert rewards(driver) == (
        [Amount.parse("12.5"), Amount.parse("37.5"), 0],
        [tokens(2), tokens(8)],
    )
    assert chain.held(driver.agents[1]) == Amount.parse("137.5")
    assert [p.cause for p in chain.scan(Payout, driver.agents[1].address)] == [
        pb.CAUSE_AGENT_REWARD
    ]


def test_equal_priors_are_no_offence_and_the_remainder_stays_in_the_pool(chain, driver):
    driver.whole_round()
    assert rewards(driver) == ([16_666_666] * 3, [3_333_333] * 3)
    assert (chain.held(driver.name, Pool.REWARDS), chain.held(*BURNED)) == (tokens(940) + 3, 0)


def test_validators_are_paid_for_a_rejection_and_agents_are_not(chain):
    driver = SeatedSchema(chain, validators=2)
    driver.whole_round(appraisal=WORTHLESS)
    assert rewards(driver) == ([0] * 3, [tokens(5)] * 2)


def test_a_validator_that_skipped_the_scoring_is_not_paid(driver):
    driver.submit()
    driver.validate(by=driver.validators[1:])
    driver.appraise()
    assert rewards(driver)[1] == [0, tokens(5), tokens(5)]


@pytest.mark.parametrize(("pool", "agent", "validator"), [(0, 0, 0), (4, 0, 4), (25, 15, 10)])
def test_a_short_pool_pays_what_it_has_and_the_round_still_runs(chain, pool, agent, validator):
    driver = SeatedSchema(chain, agents=1, validators=1, pool=pool)
    assert driver.whole_round().outcome == pb.OUTCOME_ACCEPTED
    assert rewards(driver) == ([tokens(agent)], [tokens(validator)])


def test_a_reward_times_a_weight_above_64_bits_is_paid_exactly(chain):
    driver = SeatedSchema(
        chain, agents=[2 * 10**8, 10**8], pool=5 * 10**8, agent_reward=tokens(4 * 10**8)
    )
    driver.whole_round()
    assert rewards(driver)[0] == [266_666_666_666_666, 133_333_333_333_333]


@pytest.mark.parametrize(("gain", "burned"), [(-13_333, 0), (-13_334, 25)])
def test_a_bond_burns_whole_just_below_a_quality_of_three_tenths(chain, driver, gain, burned):
    driver.whole_round(gains={driver.agents[0]: gain})
    assert chain.held(driver.agents[0]) == tokens(100 - burned)
    assert chain.held(*BURNED) == tokens(burned)
    assert chain.held(driver.agents[0], Pool.STAKED) == tokens(100)


@pytest.mark.slow
@pytest.mark.parametrize("parts", [[350, 350], [100] * 7, [123, 101, 476]])
def test_splitting_a_stake_changes_neither_the_aggregate_nor_the_reward(new_chain, parts):
    def play(stakes):
        driver = SeatedSchema(new_chain(), agents=[500, 400, *stakes])
        first, second, *split = driver.agents
        priors = {first: prior("++-00", 10), second: prior("+-0-+", 30)}
        driver.whole_round(priors | dict.fromkeys(split, prior("0+---", 20)), {first: 90_000})
        return driver.aggregate(), sum(rewards(driver)[0][2:])

    (whole, whole_reward), (divided, divided_reward) = play([700]), play(parts)
    assert divided == whole
    assert 0 <= whole_reward - divided_reward < len(parts)


@pytest.mark.slow
@pytest.mark.parametrize("submitting", [1, 4], ids=["the floor decides", "the weight decides"])
def test_the_sybil_bound_is_exactly_what_an_outsider_needs(new_chain, submitting):
    def play(outsider_stake):
        chain = new_chain()
        driver = SeatedSchema(chain, agents=4)
        priors = dict.fromkeys(driver.agents[:submitting], prior("+0000"))
        if outsider_stake:
            driver.join(chain.enrol("outsider", Amount(outsider_stake)))
            priors[key("outsider")] = prior("+000+")
        gains = dict.fromkeys(driver.agents, GOOD) | {key("outsider"): 16_000_000}
        record = driver.whole_round(priors, gains, passing=driver.agents[submitting:])
        return record.sybil_bound.stake_to_set_sign, bool(driver.bank().values[0, 4])

    bound, _ = play(0)
    assert bound == (tokens(200) + 1 if submitting == 1 else tokens(400) * 750 // 999 + 1)
    assert [play(stake)[1] for stake in (bound - 1, bound)] == [False, True]


def test_the_seats_that_a_stake_can_buy(chain):
    record = SeatedSchema(chain, agents=[150, 400], agent_seats=4).whole_round()
    stakes = [tokens(100) - 1, tokens(100), tokens(450) + 2, tokens(450) + 3, tokens(1_600) + 4]
    assert [sybil.seats_for(stake, record) for stake in stakes] == [0, 1, 2, 3, 4]
