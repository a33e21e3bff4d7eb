"""Upgrades on real nodes, beside the previous release's own code."""

import pytest

from priorchain import PriorchainError, cli
from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.chain.signals import NEWEST_VERSION, Signal
from priorchain.node.devnet import Devnet
from priorchain.node.protocol.audit import audit
from priorchain_ledger.store import Store
from tests.in_process import tokens
from tests.live import LiveSchema, assert_in_step, connect, eventually


def test_two_releases_run_side_by_side_through_an_upgrade(
    previous_release, engine, tmp_path, stack
):
    devnet = Devnet(tmp_path)
    stack.callback(devnet.down)
    options = ("--nodes", 2, "--engine", engine, "--protocol", 2, "--home", tmp_path)
    previous_release("devnet", "up", *options)
    new, old = clients = [stack.enter_context(connect(devnet, at, timeout=90)) for at in (0, 1)]
    devnet.stop_node(0)
    devnet.start_node(0)

    eventually(lambda: not old.status().problem)
    live = LiveSchema(old, devnet, tmp_path)
    assert live.play().outcome == pb.OUTCOME_ACCEPTED
    assert_in_step(*clients)
    live.client = new
    agent = live.agent()
    live.step(agent)  # a round is open, with a bond at risk
    staked = new.account(live.key.address).staked

    for _ in range(2):
        assert cli.run(["devnet", "upgrade", "--home", str(tmp_path)]) == 0
        assert [client.status().protocol_version for client in clients] == [3, 3]
    start = new.upgrade().since_height
    assert live.play(agent, live.validator()).outcome == pb.OUTCOME_ACCEPTED
    assert new.account(live.key.address).staked == staked
    assert not any(payout.burned for payout in new.payouts(live.key.address))
    assert_in_step(*clients)
    if engine == "cometbft":
        headers = [new.light_block(height).cometbft.header for height in (start, start + 1)]
        assert [header.version.app for header in headers] == [2, 3]
        assert len(new.block(start + 1).block.signers) == 2
    devnet.down()
    with Store.reading(devnet.nodes[1].ledger_file) as store:
        assert audit(store).head.height > start


def test_a_node_stops_before_a_version_that_it_lacks_and_says_what_to_install(
    new_devnet, engine, stack
):
    devnet = new_devnet(1, engine)
    (home,), client = devnet.nodes, stack.enter_context(connect(devnet, 0))
    owner = Key.load(home.key_file)
    client.transfer(devnet.faucet(), owner.address, tokens(1))
    start = client.status().height + (3 if engine == "embedded" else 20)
    signalled = client.authorise(owner, Signal(NEWEST_VERSION + 1, start).address).height
    start = max(start, signalled + 1)
    eventually(lambda: not home.pid())
    advice = f"block {start} needs protocol version {NEWEST_VERSION + 1}.*install a release"
    with pytest.raises(PriorchainError, match=advice):
        devnet.up()
    with Store.reading(home.ledger_file) as store:
        assert audit(store).head.height == start - 1
