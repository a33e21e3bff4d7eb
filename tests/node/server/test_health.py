"""What real nodes say of themselves when they lag, or have the wrong time."""

import os
import signal
import time

import pytest

from priorchain import Client
from priorchain import v1 as pb
from priorchain.chain.genesis import Genesis
from priorchain.chain.parameters import DAY_MS
from tests.in_process import tokens
from tests.live import LiveSchema, connect, eventually, funded, health, running

pytestmark = pytest.mark.slow
PATCHED = "tests.node.server.patched_node"


def says(client, words):
    return eventually(lambda: words in (problem := client.status().problem) and problem)


def assert_a_deadline_passes(client, devnet, tmp_path):
    """With no transaction to prompt a block, and no sooner than it should."""
    live = LiveSchema(client, devnet, tmp_path, rules={"window_ms": 1_000})
    start = time.monotonic()
    live.step(live.agent())
    closed = next(e for e in client.watch_rounds(live.name, duration=60) if e.outcome)
    assert closed.outcome == pb.OUTCOME_EMPTY
    assert time.monotonic() - start > 0.9


def date_genesis_ahead(devnet):
    genesis = Genesis.load(devnet.nodes[0].genesis_file)
    for home in devnet.nodes:
        later = genesis.model_copy(update={"time_ms": genesis.time_ms + DAY_MS})
        later.save(home.genesis_file, overwrite=True)


def test_a_follower_is_unhealthy_while_it_lags_or_its_orderer_is_frozen(
    new_devnet, tmp_path, stack
):
    devnet, gate = new_devnet(2, up=False), tmp_path / "gate"
    devnet.start_node(0)
    orderer, follower = (stack.enter_context(connect(devnet, index)) for index in range(2))
    held_back = f"""
import os, time
from priorchain.node.consensus.follower import Follower
def follow(self, block, real=Follower._follow):
    while os.path.exists({str(gate)!r}) and not self.stopping.is_set():
        time.sleep(0.1)
    real(self, block)
Follower._follow = follow
"""
    stack.enter_context(running(devnet.nodes[1], PATCHED, held_back))
    eventually(lambda: not follower.status().problem)
    gate.touch()
    key = funded(orderer, devnet)
    assert says(follower, "the orderer has reached").startswith("behind: this node is at block")
    assert health(devnet.nodes[1])[0] == 503
    with Client([follower.endpoint, orderer.endpoint]) as either:
        eventually(lambda: either.account(key.address).balance == tokens(1_000))
    gate.unlink()
    eventually(lambda: not follower.status().problem)
    assert follower.account(key.address).balance == tokens(1_000)

    os.kill(frozen := devnet.nodes[0].pid(), signal.SIGSTOP)
    stack.callback(os.kill, frozen, signal.SIGCONT)
    assert says(follower, "the orderer is not answering").startswith("stopped: ")


def test_a_clock_that_jumps_is_named_and_dates_no_block(new_devnet, tmp_path, stack):
    devnet, error = new_devnet(1, up=False), tmp_path / "error"
    wrong_clock = f"""
import os, time
def time_ns(real=time.time_ns):
    return real() + os.path.exists({str(error)!r}) * {DAY_MS} * 10**6
time.time_ns = time_ns
"""
    stack.enter_context(running(devnet.nodes[0], PATCHED, wrong_clock))
    client = stack.enter_context(connect(devnet, 0))
    eventually(lambda: not client.status().problem)
    error.touch()
    says(client, "wrong clock: this machine's clock has jumped 86400 s ahead")
    assert_a_deadline_passes(client, devnet, tmp_path)
    assert client.status().time_ms < (time.time() + 10) * 1000
    error.unlink()
    eventually(lambda: health(devnet.nodes[0]) == (200, ""))


def test_deadlines_pass_on_a_chain_that_is_ahead_of_every_clock(new_devnet, tmp_path, stack):
    devnet = new_devnet(2, up=False)
    date_genesis_ahead(devnet)
    devnet.up()
    orderer, follower = (stack.enter_context(connect(devnet, index)) for index in range(2))
    assert_a_deadline_passes(orderer, devnet, tmp_path)
    for client in (orderer, follower):
        says(client, "wrong clock: the last block is dated 86")


@pytest.mark.usefixtures("cometbft")
def test_cometbft_says_that_it_waits_for_its_genesis_time(new_devnet):
    devnet = new_devnet(1, "cometbft", up=False)
    date_genesis_ahead(devnet)
    devnet.up()
    status, problem = health(devnet.nodes[0])
    assert (status, problem[:36]) == (503, "wrong clock: the genesis is dated 86")
