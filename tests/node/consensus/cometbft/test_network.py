"""Against the real CometBFT, on loopback."""

import shutil
import signal
import sqlite3
from contextlib import closing, suppress

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from priorchain import Client, PriorchainError
from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.chain.light import read_header
from priorchain.client import Trust, Unavailable
from priorchain.node.protocol.audit import audit
from priorchain.node.server import signing
from priorchain_ledger.store import Store
from tests.in_process import bank_of, prior, tokens
from tests.live import (
    LiveSchema,
    assert_in_step,
    connect,
    enrolled,
    eventually,
    extra_home,
    funded,
    get,
    kill,
    metric,
    running,
    set_parameters,
    signed,
)

pytestmark = pytest.mark.usefixtures("cometbft")


def test_four_nodes_survive_any_one_and_lose_nothing_with_two_down(new_devnet, tmp_path, stack):
    devnet = new_devnet(4, "cometbft")
    clients = [stack.enter_context(connect(devnet, index, timeout=90)) for index in range(4)]
    live = LiveSchema(clients[0], devnet, tmp_path)
    for index, node in enumerate(devnet.nodes):
        live.client = clients[index - 1]
        assert_in_step(*clients)
        kill(node.lock)
        assert live.play().outcome == pb.OUTCOME_ACCEPTED
        devnet.start_node(index)
    assert_in_step(*clients)
    assert clients[3].bank(live.name) == bank_of(prior(), 4)

    client = clients[0]
    raw = signed(client, live.key, stake={"amount": 7})
    for node in devnet.nodes[2:]:
        kill(node.lock)
    eventually(lambda: not any(node.cometbft_lock.pid() for node in devnet.nodes[2:]))
    queued = client.send_raw(raw).transaction_id
    with grpc.insecure_channel(client.endpoint) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check
        eventually(
            lambda: (
                health(health_pb2.HealthCheckRequest()).status
                == health_pb2.HealthCheckResponse.NOT_SERVING
            )
        )
    status, answer = get(f"http://{devnet.nodes[0].config().metrics}/health")
    assert (status, "no block has been committed" in answer) == (503, True)
    assert metric(devnet, "priorchain_healthy") == 0
    assert metric(devnet, "priorchain_mempool_transactions", lane="ordinary") == 1
    with Client([client.endpoint, clients[1].endpoint], patience=0) as either:
        assert either.status().problem  # with no healthy node, a stalled one is better than none
    with pytest.raises(Unavailable, match="a third or more of the voting power may be down"):
        client.stake(live.key, tokens(1))
    assert client.account(live.key.address).staked == tokens(100)

    devnet.up()
    assert client.await_receipt(queued).reason == ""
    assert_in_step(*clients)
    assert clients[3].account(live.key.address).staked == tokens(100) + 7


def test_a_kill_before_during_or_after_commit_is_recovered_by_replay(new_devnet, stack):
    """With one node there is no peer to learn from: it has only its own two stores."""
    devnet, recipient = new_devnet(1, "cometbft"), Key.generate().address
    devnet.down()
    (home,), client = devnet.nodes, stack.enter_context(connect(devnet, 0))
    crashes = [(v, m) for v in ("application", "cometbft") for m in ("before", "during", "after")]
    for count, crash in enumerate(crashes, start=1):
        with running(home, "tests.node.consensus.cometbft.crashing_node", *crash) as node:
            eventually(lambda: not client.status().problem)
            doomed = home.cometbft_lock.pid()
            raw = signed(client, devnet.faucet(), transfer={"recipient": recipient, "amount": 1})
            with suppress(Unavailable):  # it may die before it answers
                client.send_raw(raw)
            if crash[0] == "application":
                assert node.wait() == -signal.SIGKILL
                devnet.start_node(0)
            eventually(lambda: home.cometbft_lock.pid() not in (None, doomed))  # noqa: B023
            height = client.status().height
            eventually(lambda: client.status().height > height + 1)  # noqa: B023
            assert client.account(recipient).balance == count, crash
        devnet.down()
    with closing(Store(home.ledger_file)) as store:
        assert audit(store).transactions == len(crashes)


def test_a_failing_database_stops_the_node_and_the_block_is_replayed_later(new_devnet, stack):
    devnet = new_devnet(1, "cometbft")
    (home,), client = devnet.nodes, stack.enter_context(connect(devnet, 0))
    database = stack.enter_context(closing(sqlite3.connect(home.ledger_file)))
    database.execute(
        "CREATE TRIGGER full BEFORE INSERT ON receipt BEGIN SELECT RAISE(ABORT, 'disk full'); END"
    )
    queued = client.send_raw(signed(client, devnet.faucet(), stake={"amount": 1})).transaction_id
    eventually(lambda: not home.pid())
    assert home.cometbft_lock.pid() is None
    with pytest.raises(PriorchainError, match=r"node 0 stopped: .*disk full"):
        devnet.up()
    database.execute("DROP TRIGGER full")
    devnet.up()
    assert client.await_receipt(queued).reason == ""


def test_a_node_run_twice_with_one_key_is_slashed_exactly_once(new_devnet, tmp_path, stack):
    devnet = new_devnet(4, "cometbft")
    client, original = (stack.enter_context(connect(devnet, index)) for index in (0, 3))
    key, culprit = funded(client, devnet), Key.load(devnet.nodes[3].key_file)
    twin = extra_home(tmp_path / "twin", devnet, peers=[0, 1, 2])
    shutil.copy(devnet.nodes[3].key_file, twin.key_file)
    signing.reset(twin, 0, force=False)
    stack.enter_context(running(twin))
    twin_client = stack.enter_context(Client(twin.config().listen))

    def provoke():
        """Two transactions with one nonce, so that the twins propose different blocks."""
        with suppress(PriorchainError):
            nonce = client.nonce(key.address)
            for node in (original, twin_client):
                node.send_raw(signed(client, key, nonce, stake={"amount": 1}))
        return list(client.payouts(culprit.address))

    (payout,) = eventually(provoke)
    eventually(lambda: provoke() and client.status().height > payout.height + 10)
    assert list(client.payouts(culprit.address)) == [payout]
    assert (payout.cause, payout.burned) == (pb.CAUSE_DOUBLE_SIGNING, tokens(50))
    assert client.account(culprit.address).staked == tokens(950)
    assert [(n.power, n.slashed) for n in client.nodes() if n.owner == culprit.address] == [
        (0, True)
    ]
    assert len(client.light_block().cometbft.voters) == 3


def test_a_client_verifies_across_a_whole_new_set_and_both_engines_aggregate_alike(
    new_devnet, tmp_path, stack, live
):
    def play_on(live):
        keys = [live.key, *(enrolled(live.client, live.devnet) for _ in range(2))]
        for key in keys[1:]:
            live.client.join(key, live.name, pb.ROLE_AGENT)
        priors = [prior("++-00", 10), prior("+--+0", 20), prior("+0+0-", 90)]
        agents = [live.agent(lambda bank, p=p: p, key=k) for p, k in zip(priors, keys, strict=True)]
        return live.play(*agents, live.validator())

    devnet = new_devnet(1, "cometbft")
    client, faucet = stack.enter_context(connect(devnet, 0)), devnet.faucet()
    successor = extra_home(tmp_path / "successor", devnet, peers=[0])
    stack.enter_context(running(successor))
    ours = LiveSchema(client, devnet, tmp_path)
    record, on_embedded = play_on(ours), play_on(live)
    assert (record.aggregate.id, record.bank_id) == (on_embedded.aggregate.id, on_embedded.bank_id)

    # The newcomer stakes nearly the whole supply, and then the founder leaves.
    founder, newcomer = (
        Key.load(devnet.nodes[0].key_file),
        stack.enter_context(Client(successor.config().listen)),
    )
    eventually(lambda: not newcomer.status().problem)
    client.transfer(faucet, founder.address, tokens(1))
    client.stake(faucet, tokens(client.account(faucet.address).balance // 10**6 - 1))
    client.register_node(faucet, Key.load(successor.key_file))
    client.unstake(founder, tokens(1_000))
    eventually(lambda: founder.public not in read_header(newcomer.light_block()).voters)
    devnet.down()

    with Client(
        newcomer.endpoint, trust=Trust.genesis(successor.genesis_file, expires=False)
    ) as wary:
        assert wary.round(ours.name) == record
        assert wary.bank(ours.name) == bank_of(prior("+0-00", 20))
        assert founder.public not in wary.trusted_header.voters

    # Then the last node unstakes, and the chain goes on.
    left = newcomer.unstake(faucet, tokens(newcomer.account(faucet.address).staked // 10**6))
    eventually(lambda: newcomer.status().height > left.height + 3)


def test_a_node_that_never_runs_halts_nothing_and_a_jailed_one_returns(new_devnet, stack):
    devnet = new_devnet(4, "cometbft", up=False)
    set_parameters(devnet, unbonding_ms=20_000)
    devnet.up()
    client = stack.enter_context(connect(devnet, 0, timeout=90))
    owner, never_runs = funded(client, devnet, 2_001), Key.generate()
    stopped = Key.load(devnet.nodes[3].key_file)

    def standing(key):
        return next((n.power, n.jailed) for n in client.nodes() if n.node_key == key.public)

    client.stake(owner, tokens(2_000))
    client.register_node(owner, never_runs)
    eventually(lambda: len(client.light_block().cometbft.voters) == 5)
    assert standing(never_runs) == (1, False)
    devnet.stop_node(3)
    eventually(lambda: standing(never_runs) == standing(stopped) == (0, True))
    staked = [client.account(key.address).staked for key in (owner, stopped)]
    assert staked == [tokens(2_000), tokens(1_000)]

    devnet.start_node(3)
    assert standing(stopped) == (1_000, False)
    eventually(lambda: stopped.public in read_header(client.light_block()).signers)
