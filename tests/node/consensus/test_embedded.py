"""Real node processes, killed and restarted."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from priorchain import PriorchainError
from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.client import Unavailable
from priorchain.node.api.admission import MAX_BACKLOG
from priorchain.node.consensus.follower import Follower
from priorchain.node.protocol.audit import audit
from priorchain_ledger import Amount
from priorchain_ledger.store import Store
from tests.damage import forge
from tests.in_process import ALICE, tokens
from tests.live import LiveSchema, connect, funded, kill, signed


def test_killing_any_node_under_load_loses_no_receipt_and_it_catches_up(new_devnet):
    devnet, stop, recipient = new_devnet(3), threading.Event(), Key.generate().address
    moments = random.Random(0)

    def keep_paying(index):
        with connect(devnet, index, timeout=90, patience=90) as client:
            key, receipts = funded(client, devnet), []
            while not stop.is_set():
                receipts.append(client.transfer(key, recipient, Amount(1)))
            return receipts

    with ThreadPoolExecutor(3) as threads:
        payers = [threads.submit(keep_paying, index) for index in range(3)]
        try:
            for index in (0, 1, 2, 0):
                time.sleep(moments.uniform(0.1, 0.6))
                kill(devnet.nodes[index].lock)
                devnet.start_node(index)
        finally:
            stop.set()
        receipts = [receipt for payer in payers for receipt in payer.result()]

    assert len(receipts) > 20
    height, hashes = max(receipt.height for receipt in receipts), set()
    for index, node in enumerate(devnet.nodes):
        with connect(devnet, index) as client, closing(Store(node.ledger_file)) as store:
            assert [client.await_receipt(r.transaction_id) for r in receipts] == receipts
            assert client.account(recipient).balance == len(receipts)
            hashes.add(client.block(height).state_hash)
            assert audit(store).head.height >= height
    assert len(hashes) == 1


def test_a_stream_resumes_after_its_node_restarts_with_no_event_missed(new_devnet, tmp_path):
    devnet = new_devnet(2)
    with connect(devnet, 0) as orderer, connect(devnet, 1) as follower:
        live = LiveSchema(orderer, devnet, tmp_path)
        live.play()
        follower.await_receipt(orderer.stake(live.key, tokens(1)).transaction_id)
        stream = follower.watch_rounds(live.name)
        events = [next(stream) for _ in range(7)]
        kill(devnet.nodes[1].lock)
        live.play(rounds=2)
        devnet.start_node(1)
        events += [next(stream) for _ in range(14)]
        stream.close()
    assert [event.sequence for event in events] == list(range(1, 22))
    assert [e.round for e in events if e.kind == pb.EVENT_KIND_ROUND_CLOSED] == [1, 2, 3]


def test_without_the_orderer_a_follower_answers_queries_and_refuses_to_wait(new_devnet):
    devnet = new_devnet(2)
    with connect(devnet, 1, patience=0) as follower:
        key = funded(follower, devnet)
        devnet.stop_node(0)
        assert follower.account(key.address).balance == tokens(1_000)
        with pytest.raises(Unavailable, match="the orderer"):
            follower.stake(key, tokens(1))
        devnet.start_node(0)
        follower.stake(key, tokens(2))
        assert follower.account(key.address).staked == tokens(2)


def test_a_follower_stops_at_a_block_that_does_not_verify(new_devnet):
    devnet = new_devnet(2)
    devnet.down()
    gift = f"INSERT INTO holding VALUES ('{ALICE.address}', 'free', 1000000000, 0)"
    forge(devnet.nodes[0].ledger_file, gift)
    devnet.start_node(0)
    with connect(devnet, 0) as crooked:
        crooked.stake(ALICE, tokens(5))
    with pytest.raises(PriorchainError, match=r"node 1 stopped: block \d+ does not verify"):
        devnet.start_node(1)


def test_the_orderer_closes_a_window_with_no_transaction_to_prompt_it(client, devnet, tmp_path):
    live = LiveSchema(client, devnet, tmp_path, rules={"window_ms": 1_000})
    live.step(live.agent())
    closed = next(e for e in client.watch_rounds(live.name, duration=60) if e.outcome)
    assert closed.outcome == pb.OUTCOME_EMPTY


def test_a_follower_forwards_more_than_its_backlog_and_refusals_use_none_of_it(client, devnet):
    key = funded(client, devnet)
    raws = [signed(client, key, nonce, stake={"amount": 1}) for nonce in range(2 * MAX_BACKLOG)]
    batches = [raws[start : start + 256] for start in range(0, len(raws), 256)]
    for batch in batches[1:]:
        assert {sent.reason for sent in client.send_batch(batch)} == {"NONCE_AHEAD"}
    for batch in batches:
        last = client.send_batch(batch)[-1]
    client.await_receipt(last.transaction_id)
    assert client.account(key.address).staked == len(raws)


def test_a_stopping_follower_sends_its_clients_to_another_node(chain, devnet):
    follower = Follower(chain.machine, devnet.endpoint())
    assert follower.next_nonce(ALICE.address) == 0
    follower.stop()
    with pytest.raises(Unavailable, match="shutting down"):
        follower.next_nonce(ALICE.address)
