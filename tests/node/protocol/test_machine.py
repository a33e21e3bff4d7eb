import sqlite3
from contextlib import closing

import pytest

from priorchain import v1 as pb
from priorchain.node.protocol import Machine
from priorchain.node.protocol.audit import audit
from priorchain_ledger import Fault
from priorchain_ledger.records import Receipt
from tests.damage import forge
from tests.in_process import ALICE, BOB, BOTH_VERSIONS, make_genesis, tokens

pytestmark = BOTH_VERSIONS

PAY_BOB = {"transfer": {"recipient": BOB.address, "amount": tokens(10)}}


def test_finalize_is_repeatable_and_leaves_nothing_until_commit(chain):
    block = chain.next_block(chain.sign(ALICE, **PAY_BOB))
    first = chain.machine.finalize(block)
    chain.machine.finalize(chain.next_block(chain.sign(ALICE, stake={"amount": 1})))
    assert chain.machine.finalize(block) == first
    chain.restart()
    assert chain.held(BOB) == tokens(1_000)
    assert chain.apply(block) == first
    assert chain.held(BOB) == tokens(1_010)
    with pytest.raises(Fault, match="no finalized block"):
        chain.machine.commit()


def test_checked_transactions_build_on_each_other_but_not_on_the_block(chain):
    assert all(chain.check(chain.sign(ALICE, nonce=nonce, **PAY_BOB)) for nonce in range(3))
    assert chain.machine.next_nonce(ALICE.address) == 3
    chain.block()
    assert (chain.machine.next_nonce(ALICE.address), chain.held(BOB)) == (0, tokens(1_000))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"height": 3}, "does not follow height 1"),
        ({"time_ms": 0}, "its time"),
        ({"time_ms": 2**63}, "its time"),
        ({"transactions": [b""] * 2_001}, "more than 2000"),
        ({"transactions": [bytes(2**20)] * 5}, "bytes"),
    ],
)
def test_an_invalid_block_is_a_fault(chain, fields, cause):
    chain.block()
    with pytest.raises(Fault, match=cause):
        chain.machine.finalize(pb.Block(**{"height": 2, "time_ms": 2} | fields))


def test_a_ledger_belongs_to_one_genesis(chain):
    with pytest.raises(Fault, match="another genesis"):
        Machine(chain.store, make_genesis(fee="1"))


def test_a_database_that_fails_mid_block_is_a_fault_and_keeps_none_of_it(chain):
    with closing(sqlite3.connect(chain.path)) as database:
        database.execute(
            "CREATE TRIGGER full BEFORE INSERT ON block BEGIN SELECT RAISE(ABORT, 'disk full'); END"
        )
    with pytest.raises(Fault, match="disk full"):
        chain.send(ALICE, **PAY_BOB)
    assert (chain.scan(Receipt), chain.held(BOB)) == ([], tokens(1_000))


def test_an_audit_replays_an_honest_ledger(chain, driver):
    driver.whole_round()
    result = audit(chain.store)
    assert result.head == chain.machine.head
    assert sum(result.pools.values()) == tokens(10**9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ("UPDATE holding SET amount = amount + 1 WHERE pool = 'rewards'", "table holding"),
        ("UPDATE current_bank SET data = x'00'", "table current_bank"),
        ("DELETE FROM payout", "table payout"),
        ("UPDATE head SET state_hash = x'00' WHERE height = 5", "block 5 does not give"),
        (
            "UPDATE block SET data = (SELECT data FROM block WHERE height = 4) WHERE height = 5",
            "not verify",
        ),
        ("DELETE FROM block WHERE height = 5", "no block 5"),
    ],
)
def test_an_audit_finds_an_edit(chain, driver, edit, cause):
    driver.whole_round()
    forge(chain.path, edit)
    with pytest.raises(Fault, match=cause):
        audit(chain.store)
