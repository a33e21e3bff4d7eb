from priorchain import v1 as pb
from priorchain.chain.parameters import DAY_MS
from priorchain_ledger import Reason
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Seat
from tests.world import ALICE, BOTH_VERSIONS, HARMFUL, Room, make_schema, prior, rejected, tokens

pytestmark = BOTH_VERSIONS


def absences(room, role=pb.ROLE_AGENT):
    return {seat.address: seat.absence for seat in room.chain.scan(Seat, room.name, role)}


def test_a_seat_needs_an_identity_and_the_minimum_stake(chain, room):
    with rejected(Reason.NOT_REGISTERED):
        room.join(ALICE)
    poor = chain.enrol("poor", tokens(100) - 1)
    with rejected(Reason.STAKE_TOO_LOW, "needs a stake of 100; the stake is 99.999999"):
        room.join(poor)
    with rejected(Reason.ALREADY_EXISTS):
        room.join(room.agents[0])
    with rejected(Reason.BAD_ARGUMENT):
        room.join(room.founder, role=7)
    with rejected(Reason.NOT_SEATED):
        room.leave(poor)


def test_an_allow_list_binds_only_its_role(chain):
    insider, outsider = chain.enrol("insider"), chain.enrol("outsider")
    chain.create(insider, make_schema(allowed_validators=(insider.address,)))
    chain.send(insider, join={"schema": "code", "role": pb.ROLE_VALIDATOR})
    chain.send(outsider, join={"schema": "code", "role": pb.ROLE_AGENT})
    with rejected(Reason.NOT_AUTHORISED):
        chain.send(outsider, join={"schema": "code", "role": pb.ROLE_VALIDATOR})


def test_when_seats_are_full_only_a_larger_stake_displaces_the_smallest(chain):
    room = Room(chain, agents=[200, 150], agent_seats=2)
    newcomer = chain.enrol("newcomer", tokens(150))
    with rejected(Reason.STAKE_TOO_LOW, "more than 150"):
        room.join(newcomer)
    chain.send(newcomer, stake={"amount": 1})
    room.join(newcomer)
    assert set(absences(room)) == {room.agents[0].address, newcomer.address}


def test_a_round_freezes_seats_and_stake(chain, room):
    first, richer, poorer = room.agents
    chain.send(poorer, unstake={"amount": 1})
    room.seal(first, prior())
    chain.send(richer, stake={"amount": tokens(50)})
    room.join(room.founder)
    frozen = {turn.address: turn.stake for turn in room.round().submissions}
    assert frozen == {first.address: tokens(100), richer.address: tokens(100)}
    with rejected(Reason.NOT_SEATED, "freeze"):
        room.seal(room.founder, prior())
    assert poorer.address not in absences(room)


def test_leaving_and_unstaking_after_a_harmful_prior_escapes_nothing(chain, room):
    culprit = room.agents[0]
    room.submit()
    room.leave(culprit)
    chain.send(culprit, unstake={"amount": tokens(100)})
    with rejected(Reason.BALANCE_TOO_LOW):  # so it cannot be staked again through another key
        chain.send(culprit, transfer={"recipient": ALICE.address, "amount": tokens(100)})
    room.validate({culprit: HARMFUL})
    room.appraise()
    assert room.submission(culprit).burned == tokens(25)
    assert (chain.held(culprit), chain.held(culprit, Pool.BONDED)) == (tokens(75), 0)


def test_joining_again_inherits_nothing_and_gives_no_second_turn(room):
    returning, *others = room.agents
    room.whole_round(dict.fromkeys(others, prior()))
    assert absences(room)[returning.address] > 0
    room.seal(returning, prior())
    room.leave(returning)
    room.join(returning)
    assert absences(room)[returning.address] == 0
    with rejected(Reason.ALREADY_ACTED):
        room.seal(returning, prior("-----"))


def test_absence_grows_only_during_missed_rounds_until_the_seat_lapses(new_chain):
    chain = new_chain(max_window_ms=10_000, max_absence_ms=15_000)
    room = Room(chain)
    away, *present = room.agents
    room.whole_round(dict.fromkeys(present, prior()))
    missed = absences(room)[away.address]
    assert 10_000 <= missed < 10_100
    chain.block(after_ms=30 * DAY_MS)
    chain.wait(60_000)
    assert absences(room) == {away.address: missed} | {agent.address: 0 for agent in present}
    room.whole_round(dict.fromkeys(present, prior()))
    assert away.address not in absences(room)


def test_passing_clears_absence(room):
    away, *present = room.agents
    room.whole_round(dict.fromkeys(present, prior()))
    room.whole_round(dict.fromkeys(present, prior()), passing=[away])
    assert absences(room)[away.address] == 0


def test_validators_are_not_absent_from_a_round_that_never_reached_them(room):
    room.submit(silent=room.agents)
    assert room.round().outcome == pb.OUTCOME_EMPTY
    assert set(absences(room, pb.ROLE_VALIDATOR).values()) == {0}
