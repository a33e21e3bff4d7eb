import pytest

from priorchain import v1 as pb
from priorchain.chain import proofs, wire
from priorchain.priors import MAX_SCALE, Bank
from priorchain_ledger import merkle
from priorchain_ledger.money import BURNED, Pool
from priorchain_ledger.records import Deadline, Event, Leaf, OpenRound, Progress, Turn
from tests.in_process import (
    BOTH_VERSIONS,
    GOOD,
    HARMFUL,
    SHAPE,
    USELESS,
    WORTHLESS,
    SeatedSchema,
    bank_of,
    prior,
    tokens,
)

pytestmark = BOTH_VERSIONS

EMPTY = Bank.empty(*SHAPE)


def test_a_whole_round_is_recorded_and_leaves_nothing_behind(chain, driver):
    a, b, c = driver.agents
    priors = {a: prior("++-00", 100), b: prior("+--+0", 200), c: prior("+0+0-", 900)}
    record = driver.whole_round(priors, {a: 5_000, b: GOOD, c: 60_000}, [1, 2, 3, 7_000, 5, 0, -9])
    assert record.outcome == pb.OUTCOME_ACCEPTED
    assert driver.aggregate() == prior("+0-00", 200)
    assert (record.aggregate.quality, record.aggregate.gain, record.aggregate.strength) == (
        750,
        7_000,
        1_500,
    )
    assert driver.bank() == bank_of(prior("+0-00", 300))
    assert record.bank_id == driver.bank().id
    for agent, quality in [(a, 600), (b, 750), (c, 875)]:
        source = driver.submission(agent)
        assert (source.prior_id, source.quality) == (priors[agent].id, quality)
        assert source.weight == tokens(100) * quality
    assert [sorted(vote.gains) for vote in record.validations] == [[5_000, GOOD, 60_000]] * 3
    assert chain.scan(Turn) == chain.scan(OpenRound) == chain.scan(Deadline) == []


def test_the_bank_can_be_read_as_of_any_round(driver):
    driver.whole_round()
    driver.whole_round(appraisal=WORTHLESS)
    driver.whole_round()
    banks = [driver.bank(number) for number in range(4)]
    assert banks == [EMPTY, bank_of(prior()), bank_of(prior()), bank_of(prior(), 2)]
    assert [driver.round(number).bank_id for number in (1, 2, 3)] == [bank.id for bank in banks[1:]]


def test_the_state_root_proves_the_current_bank_and_every_record(chain, driver):
    driver.whole_round()
    driver.whole_round()

    def is_proven(label, value):
        (leaf,) = chain.scan(Leaf, label)
        siblings = chain.read(merkle.prove, leaf)
        return merkle.proven_root(label, value, leaf.position, siblings) == chain.machine.head.root

    def bank_leaf(number):
        schema_id, bank_id = chain.scan(Progress)[0].schema_id, driver.bank(number).id
        rounds = {"closed_rounds": number, "last_accepted_round": number}
        return proofs.bank_leaf(
            driver.name, pb.SchemaLeaf(schema_id=schema_id, bank_id=bank_id, **rounds)
        )

    assert is_proven(*bank_leaf(2))
    assert not is_proven(*bank_leaf(1))
    assert is_proven(*proofs.round_leaf(driver.name, 1, wire.encode(driver.round(1))))
    assert not is_proven(*proofs.round_leaf(driver.name, 1, wire.encode(driver.round(2))))


def test_when_nobody_passes_the_gate_the_bank_stays_as_it_was(chain, driver):
    driver.whole_round()
    record = driver.whole_round(gains=dict.fromkeys(driver.agents, 40))
    assert record.outcome == pb.OUTCOME_EMPTY
    assert not record.HasField("aggregate")
    assert driver.bank() == bank_of(prior())
    assert chain.held(*BURNED) == 0


def test_priors_that_agree_on_nothing_are_not_appraised(driver):
    priors = dict(zip(driver.agents, map(prior, ["+0000", "0+000", "00+00"]), strict=True))
    assert driver.whole_round(priors).outcome == pb.OUTCOME_EMPTY


@pytest.mark.parametrize(
    ("gain", "outcome"), [(999, pb.OUTCOME_REJECTED), (1_000, pb.OUTCOME_ACCEPTED)]
)
def test_an_aggregate_joins_the_bank_only_with_the_minimum_gain(driver, gain, outcome):
    assert driver.whole_round(appraisal=[gain] * 7).outcome == outcome
    assert (driver.bank() == EMPTY) == (outcome == pb.OUTCOME_REJECTED)


def test_ballots_count_by_stake(chain):
    driver = SeatedSchema(chain, agents=1, validators=[301, 100, 100, 100])
    driver.submit()
    large, *small = driver.validators
    driver.play(pb.PHASE_VALIDATE, {large: [GOOD]} | {voter: [HARMFUL] for voter in small})
    assert driver.submission(driver.agents[0]).gain == GOOD


def test_three_attackers_cannot_raise_the_scale_when_six_of_ten_pass(chain):
    driver = SeatedSchema(chain, agents=10)
    passing, honest, hostile = driver.agents[:6], driver.agents[6], driver.agents[7:]
    priors = {honest: prior("+-000", 500)} | dict.fromkeys(hostile, prior("+-++0", MAX_SCALE))
    driver.whole_round(priors, passing=passing)
    assert driver.aggregate() == prior("+-000", 500)


def test_a_round_completes_with_one_of_two_agents_away(chain):
    driver = SeatedSchema(chain, agents=2)
    assert driver.whole_round({driver.agents[0]: prior()}).outcome == pb.OUTCOME_ACCEPTED


def test_a_round_closes_by_its_deadlines_when_an_agent_and_a_validator_stop(chain):
    driver = SeatedSchema(chain, validators=4)
    stopped = driver.agents[0]
    driver.submit(silent=[stopped])
    driver.validate(by=driver.validators[:3])
    driver.appraise(by=driver.validators[:3])
    assert driver.round().outcome == pb.OUTCOME_ACCEPTED
    assert driver.submission(stopped).offence == pb.CAUSE_UNOPENED_SEAL
    assert chain.held(stopped) == tokens(100) - tokens(25) // 10


def test_a_window_closes_at_its_deadline_and_not_before(chain, driver):
    driver.seal(driver.agents[0], prior())
    chain.wait(9_999)
    assert (driver.round().window, driver.round().closes_in_ms) == (pb.WINDOW_SEAL, 1)
    chain.wait(1)
    assert driver.round().window == pb.WINDOW_OPEN


def test_without_a_quorum_a_hostile_plurality_burns_nothing(chain):
    driver = SeatedSchema(chain, validators=[450, 300, 250])
    _, hostile, honest = driver.validators
    driver.submit()
    driver.play(pb.PHASE_VALIDATE, {hostile: [HARMFUL] * 3, honest: [GOOD] * 3})
    assert driver.round().outcome == pb.OUTCOME_VOID
    assert chain.held(*BURNED) == 0
    assert [chain.held(agent) for agent in driver.agents] == [tokens(100)] * 3


def test_a_void_appraisal_returns_the_bonds_that_were_not_burned(chain, driver):
    driver.submit()
    driver.validate({driver.agents[0]: HARMFUL, driver.agents[1]: GOOD})
    driver.appraise(by=driver.validators[:1])
    assert (driver.round().outcome, driver.bank()) == (pb.OUTCOME_VOID, EMPTY)
    assert [chain.held(agent) for agent in driver.agents] == [tokens(75), tokens(100), tokens(100)]
    assert chain.held(driver.name, Pool.REWARDS) == tokens(1_000)


def test_an_hour_of_outage_passes_no_deadline(chain):
    driver = SeatedSchema(chain, agents=1)
    opening = driver.seal(driver.agents[0], prior())
    chain.restart()
    chain.block(after_ms=3_600_000)
    assert driver.round().closes_in_ms == 5_000
    chain.send(driver.agents[0], open=opening)
    driver.validate({driver.agents[0]: USELESS})
    assert chain.held(driver.agents[0]) == tokens(100)


def test_events_tell_the_round_in_order(chain):
    driver = SeatedSchema(chain, interval_ms=1)
    driver.whole_round()
    chain.block()
    events = [pb.RoundEvent.FromString(event.data) for event in chain.scan(Event)]
    assert [event.sequence for event in events] == list(range(1, 9))
    assert [(e.phase, e.window) for e in events[:6]] == [(p, w) for p in (1, 2, 3) for w in (1, 2)]
    assert (events[6].kind, events[6].outcome) == (pb.EVENT_KIND_ROUND_CLOSED, pb.OUTCOME_ACCEPTED)
    assert events[7].kind == pb.EVENT_KIND_INTERVAL_ENDED
