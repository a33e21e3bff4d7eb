import pytest

from priorchain import v1 as pb
from priorchain.roles import BondBurned
from priorchain_ledger import Reason
from tests.live import enrolled
from tests.world import HARMFUL, WORTHLESS, bank_of, prior, rejected, tokens


def test_a_behaviour_is_asked_once_a_round_with_the_current_bank(stage):
    seen = []
    stage.play(stage.agent(lambda bank: seen.append(bank) or prior()), stage.validator(), rounds=3)
    assert seen == [bank_of(prior(), times) for times in range(3)]


def test_both_roles_survive_a_restart_between_sealing_and_opening(stage):
    priors = iter([prior(), prior("-----")])  # a restarted agent would fit another
    for make in [lambda: stage.agent(lambda bank: next(priors))] * 2 + [stage.validator] * 4:
        assert stage.step(make())
    record = stage.client.round(stage.name)
    assert (record.outcome, record.submissions[0].prior_id) == (pb.OUTCOME_ACCEPTED, prior().id)
    assert list(stage.home.rglob("*.opening")) == []


def test_nothing_is_spent_at_rest_until_the_text_or_the_seats_change(stage):
    client, validator = stage.client, stage.validator(appraisal=WORTHLESS)
    stage.play(stage.agent(text_id="old"), validator)
    before = client.account(stage.key.address)
    restarted = stage.agent(text_id="old")
    assert restarted.has_converged(stage.status())
    assert not stage.step(restarted)
    assert not stage.step(validator)
    assert client.account(stage.key.address) == before

    assert not stage.agent(text_id="new").has_converged(stage.status())
    client.stake(stage.key, tokens(1))
    assert stage.play(restarted, validator).number == 2
    assert restarted.has_converged(stage.status())


def test_an_agent_that_reads_on_is_asked_every_round_until_it_is_exhausted(stage):
    priors = iter([prior("+++++"), prior("-----")])
    agent = stage.agent(lambda bank: next(priors), is_exhausted=lambda fruitless: fruitless >= 2)
    validator = stage.validator(appraisal=WORTHLESS)
    assert stage.play(agent, validator).submissions[0].prior_id == prior("+++++").id
    assert not agent.has_converged(stage.status())
    assert stage.play(agent, validator).submissions[0].prior_id == prior("-----").id
    assert agent.has_converged(stage.status())


def test_an_agent_with_nothing_to_add_opens_no_round_and_passes_in_anothers(stage, devnet):
    idle = stage.agent(lambda bank: None, key=enrolled(stage.client, devnet))
    stage.client.join(idle.key, stage.name, pb.ROLE_AGENT)
    assert not stage.step(idle)
    record = stage.play(idle, stage.agent(), stage.validator())
    acts = {turn.address: turn.act for turn in record.submissions}
    assert acts == {idle.key.address: pb.ACT_PASSED, stage.key.address: pb.ACT_OPENED}


def test_a_burn_stops_the_agent_once_even_if_it_was_away(stage):
    agent, validator = stage.agent(), stage.validator(gain=HARMFUL)
    for participant in (agent, agent, validator, validator):
        stage.step(participant)
    with pytest.raises(BondBurned, match="a bond of 25 was burned in round 1"):
        stage.agent().run()
    assert stage.play(stage.agent(text_id="new"), stage.validator()).outcome == pb.OUTCOME_ACCEPTED


def test_a_validator_that_cannot_judge_says_so_and_sends_nothing(stage, caplog):
    stage.step(agent := stage.agent())
    stage.step(agent)
    with caplog.at_level("INFO", "priorchain.roles"):
        assert not stage.step(stage.validator(gain=None))
    assert "abstaining" in caplog.text
    assert stage.client.round(stage.name).validations[0].act == pb.ACT_NONE


def test_an_extreme_gain_is_clamped_to_keep_the_ballot_whole(stage):
    record = stage.play(stage.agent(), stage.validator(gain=10**12))
    assert record.submissions[0].gain == 16_000_000


def test_an_agent_waits_for_a_validator_but_not_for_its_own_seat(stage):
    stage.client.leave(stage.key, stage.name, pb.ROLE_VALIDATOR)
    assert not any(stage.step(stage.agent()) for _ in range(3))
    assert len(list(stage.home.rglob("*.opening"))) == 1
    with rejected(Reason.NOT_SEATED, "schema join"):
        stage.validator().run()
