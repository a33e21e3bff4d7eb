from priorchain.chain import transactions
from priorchain.consensus import mempool
from priorchain.consensus.mempool import Mempool
from priorchain_ledger import Reason
from tests.world import ALICE, CHAIN_ID, rejected, tokens


def stakes(chain, amounts, first_nonce=0):
    raws = [
        chain.sign(ALICE, nonce=n, stake={"amount": a}) for n, a in enumerate(amounts, first_nonce)
    ]
    return [transactions.verify(raw, CHAIN_ID) for raw in raws]


def test_ten_queued_five_committed_and_an_eleventh_is_accepted(new_chain):
    chain = new_chain(max_block_transactions=5)
    pool, queued = Mempool(chain.machine), stakes(chain, [1] * 11)
    assert all(map(pool.add, queued[:10]))
    chain.run(*pool.proposal())
    pool.recheck()
    assert [pool.add(queued[index]) for index in (0, 9, 10)] == [False, False, True]
    assert len(pool) == 6


def test_a_block_takes_only_what_fits(new_chain):
    chain = new_chain(max_block_bytes=600_000)
    pool = Mempool(chain.machine)
    for nonce in range(3):
        raw = chain.sign(ALICE, nonce=nonce, store_basis_part={"data": bytes(250_000)})
        pool.add(transactions.verify(raw, CHAIN_ID))
    assert (len(pool.proposal()), len(pool)) == (2, 3)


def test_what_a_block_has_made_invalid_is_dropped(chain):
    pool, (doomed,) = Mempool(chain.machine), stakes(chain, [tokens(1)])
    pool.add(doomed)
    chain.send(ALICE, stake={"amount": 5})
    pool.recheck()
    assert (len(pool), chain.machine.knows(doomed.id)) == (0, False)


def test_a_full_pool_refuses_new_transactions_but_not_retries(chain, monkeypatch):
    monkeypatch.setattr(mempool, "MAX_TRANSACTIONS", 1)
    pool, (first, second) = Mempool(chain.machine), stakes(chain, [1, 1])
    pool.add(first)
    with rejected(Reason.MEMPOOL_FULL):
        pool.add(second)
    assert pool.add(first) is False
