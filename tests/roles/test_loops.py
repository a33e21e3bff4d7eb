import pytest

from priorchain import v1 as pb
from priorchain.roles import BondBurned
from priorchain_ledger import Reason
from tests.in_process import HARMFUL, WORTHLESS, bank_of, prior, rejected, tokens
from tests.live import enrolled


def test_a_behaviour_is_asked_once_a_round_with_the_current_bank(live):
    seen = []
    live.play(live.agent(lambda bank: seen.append(bank) or prior()), live.validator(), rounds=3)
    assert seen == [bank_of(prior(), times) for times in range(3)]


def test_both_roles_survive_a_restart_between_sealing_and_opening(live):
    priors = iter([prior(), prior("-----")])  # a restarted agent would fit another
    for make in [lambda: live.agent(lambda bank: next(priors))] * 2 + [live.validator] * 4:
        assert live.step(make())
    record = live.client.round(live.name)
    assert (record.outcome, record.submissions[0].prior_id) == (pb.OUTCOME_ACCEPTED, prior().id)
    assert list(live.home.rglob("*.opening")) == []


def test_nothing_is_spent_at_rest_until_the_text_or_the_seats_change(live):
    client, validator = live.client, live.validator(appraisal=WORTHLESS)
    live.play(live.agent(text_id="old"), validator)
    before = client.account(live.key.address)
    restarted = live.agent(text_id="old")
    assert restarted.has_converged(live.status())
    assert not live.step(restarted)
    assert not live.step(validator)
    assert client.account(live.key.address) == before

    assert not live.agent(text_id="new").has_converged(live.status())
    client.stake(live.key, tokens(1))
    assert live.play(restarted, validator).number == 2
    assert restarted.has_converged(live.status())


def test_an_agent_that_reads_on_is_asked_every_round_until_it_is_exhausted(live):
    priors = iter([prior("+++++"), prior("-----")])
    agent = live.agent(lambda bank: next(priors), is_exhausted=lambda fruitless: fruitless >= 2)
    validator = live.validator(appraisal=WORTHLESS)
    assert live.play(agent, validator).submissions[0].prior_id == prior("+++++").id
    assert not agent.has_converged(live.status())
    assert live.play(agent, validator).submissions[0].prior_id == prior("-----").id
    assert agent.has_converged(live.status())


def test_an_agent_with_nothing_to_add_opens_no_round_and_passes_in_anothers(live, devnet):
    idle = live.agent(lambda bank: None, key=enrolled(live.client, devnet))
    live.client.join(idle.key, live.name, pb.ROLE_AGENT)
    assert not live.step(idle)
    record = live.play(idle, live.agent(), live.validator())
    acts = {turn.address: turn.act for turn in record.submissions}
    assert acts == {idle.key.address: pb.ACT_PASSED, live.key.address: pb.ACT_OPENED}


def test_a_burn_stops_the_agent_once_even_if_it_was_away(live):
    agent, validator = live.agent(), live.validator(gain=HARMFUL)
    for participant in (agent, agent, validator, validator):
        live.step(participant)
    with pytest.raises(BondBurned, match="a bond of 25 was burned in round 1"):
        live.agent().run()
    assert live.play(live.agent(text_id="new"), live.validator()).outcome == pb.OUTCOME_ACCEPTED


def test_a_validator_that_cannot_judge_says_so_and_sends_nothing(live, caplog):
    live.step(agent := live.agent())
    live.step(agent)
    with caplog.at_level("INFO", "priorchain.roles"):
        assert not live.step(live.validator(gain=None))
    assert "abstaining" in caplog.text
    assert live.client.round(live.name).validations[0].act == pb.ACT_NONE


def test_an_extreme_gain_is_clamped_to_keep_the_ballot_whole(live):
    record = live.play(live.agent(), live.validator(gain=10**12))
    assert record.submissions[0].gain == 16_000_000


def test_an_agent_waits_for_a_validator_but_not_for_its_own_seat(live):
    live.client.leave(live.key, live.name, pb.ROLE_VALIDATOR)
    assert not any(live.step(live.agent()) for _ in range(3))
    assert len(list(live.home.rglob("*.opening"))) == 1
    with rejected(Reason.NOT_SEATED, "schema join"):
        live.validator().run()
