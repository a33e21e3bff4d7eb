from priorchain.protocol import banks
from priorchain_ledger.records import PastBank
from tests.world import WORTHLESS, WORTHWHILE, Room, prior


def test_every_old_bank_is_the_one_that_its_round_recorded_and_takes_few_steps(chain, monkeypatch):
    monkeypatch.setattr(banks, "_STRETCH", 4)
    room, rejected, ids = Room(chain, agents=1, validators=1), {4, 8, 9, 10, 11, 12}, []
    for number in range(1, 19):
        priors = {room.agents[0]: prior(scale=number)}
        appraisal = WORTHLESS if number in rejected else WORTHWHILE
        ids.append(room.whole_round(priors, appraisal=appraisal).bank_id)
    assert [room.bank(number).id for number in range(1, 19)] == ids
    assert [kept.round for kept in chain.scan(PastBank)] == [5, 13, 16]
    assert not room.bank(0).values.any()
