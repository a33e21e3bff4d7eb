from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from priorchain_ledger import Fault, lookups
from priorchain_ledger.ledger import Ledger
from priorchain_ledger.money import Pool, held
from priorchain_ledger.records import Holding, NodeSeat, Seat, Turn
from priorchain_ledger.store import Store

WHO, SCHEMA, SMALL = st.sampled_from("uvwxyz"), st.sampled_from("ab"), st.integers(1, 2)
RECORDS = st.one_of(
    st.builds(Seat, SCHEMA, SMALL, WHO),
    st.builds(NodeSeat, WHO, st.just(b"key")),
    st.builds(Turn, SCHEMA, SMALL, WHO, SMALL, SMALL),
    st.builds(Holding, WHO, st.sampled_from([Pool.FREE, Pool.STAKED]), st.integers(0, 10**15)),
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with closing(Store(tmp_path_factory.mktemp("store") / "ledger.db")) as opened:
        with opened.snapshot() as committed:
            draft = Ledger(committed)
            for number, who in enumerate("uvw"):
                draft.put(Seat("a", 1, who))
                draft.put(NodeSeat(who, b"key"))
                draft.put(Turn("a", 1, who, 1, 1 + number % 2))
            for who in "vwx":
                draft.put(Holding(who, Pool.STAKED, ord(who)))
        opened.commit(draft.writes)
        yield opened


@given(st.lists(st.tuples(RECORDS, st.booleans()), max_size=30))
def test_each_lookup_gives_what_reading_the_records_gives(store, changes):
    with store.snapshot() as committed:
        draft = Ledger(committed)
        for record, is_put in changes:
            if is_put or isinstance(record, Holding):
                draft.put(record)
            else:
                draft.delete(type(record), *record.key())
        assert lookups.seat_stakes(draft, "a", 1) == {
            seat.address: held(draft, seat.address, Pool.STAKED)
            for seat in draft.scan(Seat, "a", 1)
        }
        assert lookups.node_stakes(draft) == {
            seat.owner: held(draft, seat.owner, Pool.STAKED) for seat in draft.scan(NodeSeat)
        }
        statuses = [turn.status for turn in draft.scan(Turn, "a", 1)]
        assert lookups.count_turns(draft, "a", 1, 1) == statuses.count(1)


def test_a_stake_that_the_records_do_not_bear_out_is_a_fault(store, monkeypatch):
    with store.snapshot() as committed:
        monkeypatch.setattr(committed, "select", lambda *_: [['{"v": 7}']])
        with pytest.raises(Fault, match="damaged"):
            lookups.seat_stakes(Ledger(committed), "a", 1)
