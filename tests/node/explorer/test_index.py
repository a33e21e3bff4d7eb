"""The explorer's index, against the ledger that it is made from."""

from collections import Counter
from contextlib import closing

import pytest

from priorchain.node.explorer import Index
from priorchain.node.explorer.index import blocks, rounds
from priorchain_ledger.money import BURNED, Pool, held
from priorchain_ledger.records import Holding
from tests.in_process import ALICE, BOB, SeatedSchema
from tests.node.protocol.history import expiring, governed, play, prune, roll_back
from tests.node.protocol.third_simulation import ThirdSimulation
from tests.node.protocol.wide_simulation import CountingChain

OWNED = (Pool.FREE, Pool.STAKED, Pool.UNBONDING, Pool.BONDED)


def caught_up(chain, path):
    index = Index(path, chain.store, chain.genesis)
    while index.step():
        pass
    return index


def pay(chain, amount):
    chain.send(ALICE, transfer={"recipient": BOB.address, "amount": amount})


def received(index):
    with index.reading() as (_, database):
        return blocks.totals(database, BOB.address)["received"]


@pytest.mark.slow
def test_after_random_traffic_each_statement_leads_from_the_genesis_to_the_holdings(tmp_path):
    with closing(CountingChain(tmp_path / "ledger.db", 2)) as chain:
        simulation = ThirdSimulation(chain, 0)
        while simulation.transactions < 3_000:
            simulation.step()
        expected = Counter({one.address: one.balance + one.stake for one in chain.genesis.accounts})
        with caught_up(chain, tmp_path / "explorer.db").reading() as (ledger, database):
            owned = Counter()
            for holding in ledger.scan(Holding):
                owned[holding.owner] += holding.amount if holding.pool in OWNED else 0
            for address in filter(None, owned):
                expected[address] += blocks.totals(database, address).total()
            assert owned == expected
            burned = blocks.totals(database, blocks.EVERYONE)
            assert (-burned.total(), len(burned) > 2) == (held(ledger, *BURNED), True)


def test_undoing_a_rollback_brings_its_rounds_back(new_chain, tmp_path):
    chain = new_chain(version=2)
    driver = governed(chain)
    play(driver, 3)

    def undone():
        with caught_up(chain, tmp_path / "explorer.db").reading() as (_, database):
            return [one.undone_in for one in rounds.summaries(database, driver.name, count=9)][::-1]

    roll_back(driver, 1)
    assert undone() == [0, 4, 4, 0]
    roll_back(driver, 2)
    assert undone() == [0, 0, 4, 0, 0]


@pytest.mark.parametrize("contents", [b"", b"not a database" * 100])
def test_a_damaged_index_is_made_again(new_chain, tmp_path, contents):
    chain, path = new_chain(version=2), tmp_path / "explorer.db"
    pay(chain, 5)
    path.write_bytes(contents)
    assert received(caught_up(chain, path)) == 5


def test_the_index_of_another_ledger_is_not_believed(new_chain, tmp_path):
    first, second, path = new_chain(version=2), new_chain(version=2), tmp_path / "explorer.db"
    pay(first, 5)
    pay(second, 7)
    assert received(caught_up(first, path)) == 5
    assert received(caught_up(second, path)) == 7


def test_pruned_blocks_leave_the_index_and_their_sums_stay(new_chain, tmp_path):
    chain = new_chain(version=2)
    pay(chain, 5)
    play(SeatedSchema(expiring(chain), agents=2, validators=1), 1)
    chain.wait(25_000)
    caught_up(chain, tmp_path / "explorer.db")
    prune(chain)
    index = caught_up(chain, tmp_path / "explorer.db")
    assert received(index) == 5
    with index.reading() as (ledger, database):
        (oldest,) = database.execute("SELECT ifnull(min(height), 1e9) FROM line").fetchone()
        assert oldest >= ledger.head().height - 2
