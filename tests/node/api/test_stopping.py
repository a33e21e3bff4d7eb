"""A node that is stopping still hands out what it has committed, and then says that it stops."""

from types import SimpleNamespace

import pytest

from priorchain import v1 as pb
from priorchain.client import Unavailable
from priorchain.node.api.blocks import BlockService
from priorchain.node.api.transactions import TransactionService
from priorchain.node.consensus.embedded import Orderer
from tests.in_process import ALICE, BOB, NODE

STILL_THERE = SimpleNamespace(is_active=lambda: True)


def test_a_committed_transaction_gets_its_receipt_and_a_queued_one_does_not(chain):
    (committed,) = chain.block(chain.sign(ALICE, stake={"amount": 1})).outcomes
    engine = Orderer(chain.machine, NODE, chain.path.with_name("signed.json"))
    (queued,) = engine.submit([chain.sign(BOB, stake={"amount": 1})])
    engine.stop()

    def receipt_of(sent):
        request = pb.AwaitReceiptRequest(transaction_id=sent.transaction_id)
        return TransactionService(engine).AwaitReceipt(request, STILL_THERE).receipt

    assert receipt_of(committed).height == engine.height
    with pytest.raises(Unavailable, match="shutting down"):
        receipt_of(queued)


def test_a_stream_ends_after_the_last_block(chain):
    chain.block()
    engine = Orderer(chain.machine, NODE, chain.path.with_name("signed.json"))
    engine.stop()
    stream = BlockService(engine).WatchBlocks(pb.WatchBlocksRequest(), STILL_THERE)
    assert next(stream)().block.height == 1
    with pytest.raises(Unavailable, match="shutting down"):
        next(stream)
