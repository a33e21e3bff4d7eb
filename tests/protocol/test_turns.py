import struct

import pytest

from priorchain import v1 as pb
from priorchain.priors import Prior
from priorchain_ledger import Reason
from priorchain_ledger.money import Pool
from priorchain_ledger.records import OpenRound
from tests.world import BOTH_VERSIONS, GOOD, Room, prior, rejected, tokens

pytestmark = BOTH_VERSIONS


def test_a_round_needs_a_validator(chain):
    room = Room(chain, validators=0)
    with rejected(Reason.NO_VALIDATOR):
        room.seal(room.agents[0], prior())


def test_only_a_seated_agent_that_can_pay_its_bond_opens_a_round(chain, room):
    poor = room.agents[0]
    chain.send(poor, stake={"amount": tokens(75) + 1})
    with rejected(Reason.BALANCE_TOO_LOW, "cannot lock a bond of 25"):
        room.seal(poor, prior())
    with rejected(Reason.NOT_SEATED):
        room.seal(room.validators[0], prior())
    with rejected(Reason.OUT_OF_PHASE):
        chain.send(room.agents[1], pass_round={"schema": room.name, "round": 1})
    assert chain.scan(OpenRound) == []


def test_the_bond_is_the_larger_of_25_tokens_and_a_hundredth_of_the_stake(chain):
    room = Room(chain, agents=[2_400, 2_600])
    room.submit()
    assert [chain.held(agent, Pool.BONDED) for agent in room.agents] == [tokens(25), tokens(26)]


def test_the_next_round_waits_for_the_interval(chain):
    room = Room(chain, interval_ms=8_000)
    room.whole_round()
    assert chain.machine.due_in_ms() == 8_000
    chain.wait(7_998)
    with rejected(Reason.OUT_OF_PHASE, "may open in 1 ms"):
        room.seal(room.agents[0], prior())
    room.seal(room.agents[0], prior())
    assert (room.round().window, chain.machine.due_in_ms()) == (pb.WINDOW_SEAL, 10_000)


def test_anything_out_of_phase_is_refused_and_says_where_the_round_is(chain, room):
    first, second, _ = room.agents
    opening = room.seal(first, prior())
    with rejected(Reason.OUT_OF_PHASE, r"is at round 1 \(submit, seal window\)"):
        chain.send(first, open=opening)
    with rejected(Reason.OUT_OF_PHASE):
        room.seal(room.validators[0], [GOOD], pb.PHASE_VALIDATE)
    with rejected(Reason.OUT_OF_PHASE):
        chain.send(second, pass_round={"schema": room.name, "round": 2**64 - 1})
    room.finish_window(pb.PHASE_SUBMIT, pb.WINDOW_SEAL)
    with rejected(Reason.OUT_OF_PHASE):
        room.seal(second, prior())
    with rejected(Reason.OUT_OF_PHASE, "sealed nothing"):
        chain.send(second, open=opening)
    assert room.round().awaited == [first.address]
    assert chain.held(second) == tokens(100)


def test_a_copied_seal_cannot_be_opened_with_the_copied_opening(chain, room):
    author, copier, _ = room.agents
    opening = room.seal(author, prior())
    seal = pb.Seal(
        schema=room.name, round=1, phase=opening.phase, digest=room.submission(author).seal
    )
    chain.send(copier, seal=seal)
    room.finish_window(pb.PHASE_SUBMIT, pb.WINDOW_SEAL)
    chain.send(author, open=opening)
    with rejected(Reason.SEAL_MISMATCH):
        chain.send(copier, open=opening)


def test_a_wrong_opening_can_be_corrected(chain):
    room = Room(chain, agents=1)
    opening = room.seal(room.agents[0], prior())
    with rejected(Reason.SEAL_MISMATCH):
        chain.send(room.agents[0], open=room.opening(prior("-----")))
    chain.send(room.agents[0], open=opening)
    assert room.submission(room.agents[0]).prior_id == prior().id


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
    chain, room, content, cause
):
    culprit, *others = room.agents
    refusal, *_ = room.submit({culprit: content} | dict.fromkeys(others, prior()))
    assert refusal.reason == Reason.MALFORMED_PRIOR
    assert cause in refusal.message
    room.validate()
    assert room.aggregate() == prior()
    assert room.submission(culprit).offence == pb.CAUSE_MALFORMED_PRIOR
    assert (chain.held(culprit), chain.held(culprit, Pool.BONDED)) == (tokens(75), 0)


@pytest.mark.parametrize("ballot", [[GOOD] * 2, [GOOD] * 4, [0, 0, -16_000_001], b"\xff"])
def test_a_malformed_ballot_counts_as_absent(room, ballot):
    room.submit()
    careful, *careless = room.validators
    outcomes = room.play(
        pb.PHASE_VALIDATE, {careful: room.ballot()} | dict.fromkeys(careless, ballot)
    )
    assert [outcome.reason for outcome in outcomes] == ["", *[Reason.MALFORMED_BALLOT] * 2]
    assert room.round().outcome == pb.OUTCOME_VOID
