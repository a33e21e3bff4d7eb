"""From release 0.1 to protocol 2, with that release's own code."""

import json

import pytest

from priorchain import PriorchainError, cli
from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.chain.signals import NEWEST_VERSION, Signal
from priorchain.node.devnet import Devnet
from priorchain.node.devnet.owners import is_outdated
from priorchain.node.protocol.audit import audit
from priorchain_ledger.store import Store
from tests.in_process import tokens
from tests.live import LiveSchema, assert_in_step, connect, eventually

OLD_CLIENT = """
import sys
from priorchain import Client
from priorchain.chain.keys import Key
from priorchain.client import Trust
from priorchain_ledger import Amount
from pathlib import Path

endpoint, genesis, faucet, schema = sys.argv[1:]
with Client(endpoint, trust=Trust.genesis(genesis)) as client:
    recipient = Key.generate().address
    client.transfer(Key.load(Path(faucet)), recipient, Amount(7))
    bank, record = client.bank(schema), client.round(schema, 1)
    print(int(client.account(recipient).balance), bank.encode().hex(), record.bank_id.hex())
"""


def serves_an_old_client(first_release, devnet, client, live):
    files = devnet.nodes[0].genesis_file, devnet.folder / "faucet.pem"
    said = first_release.python(OLD_CLIENT, client.endpoint, *files, live.name).split()
    bank, record = client.bank(live.name), client.round(live.name, 1)
    return said == ["7", bank.encode().hex(), record.bank_id.hex()]


def test_two_releases_run_together_until_the_upgrade_and_a_late_node_recovers(
    first_release, engine, tmp_path, stack
):
    count = 4 if engine == "cometbft" else 2
    devnet, late = Devnet(tmp_path), count - 1
    stack.callback(devnet.down)
    first_release("devnet", "up", "--nodes", count, "--engine", engine, "--home", tmp_path)
    clients = [stack.enter_context(connect(devnet, index, timeout=90)) for index in range(count)]
    client, old = clients[0], clients[late]
    owners = [Key.load(node.key_file) for node in devnet.nodes]
    for index in range(late):
        devnet.stop_node(index)
        devnet.start_node(index)
    assert list(map(is_outdated, devnet.nodes)) == [False] * late + [True]

    eventually(lambda: not old.status().problem)
    live = LiveSchema(old, devnet, tmp_path)
    assert live.play().outcome == pb.OUTCOME_ACCEPTED
    assert_in_step(*clients)
    live.client = client
    agent = live.agent()
    live.step(agent)  # a round is open, with a bond at risk
    staked = client.account(live.key.address).staked

    for owner in owners:
        client.transfer(devnet.faucet(), owner.address, tokens(1))
    for owner in owners:
        client.signal_upgrade(owner)
    start = eventually(lambda: (now := client.upgrade()).version == 2 and now.since_height)
    eventually(lambda: not devnet.nodes[late].pid())
    assert f"block {start} is invalid" in devnet.nodes[late].log_file.read_text()

    assert live.play(agent, live.validator()).outcome == pb.OUTCOME_ACCEPTED
    assert client.account(live.key.address).staked == staked
    assert not any(payout.burned for payout in client.payouts(live.key.address))
    assert serves_an_old_client(first_release, devnet, client, live)

    devnet.start_node(late)
    assert old.status().protocol_version == 2
    assert_in_step(*clients)
    if engine == "cometbft":
        headers = [old.light_block(height).cometbft.header for height in (start, start + 1)]
        assert [header.version.app for header in headers] == [1, 2]
        assert not old.block(start).block.signers
        assert len(old.block(start + 1).block.signers) >= 3
    devnet.down()
    with Store.reading(devnet.nodes[late].ledger_file) as store:
        assert audit(store).head.height > start


def test_one_command_upgrades_a_devnet_that_the_first_release_is_running(
    first_release, tmp_path, stack, capsys
):
    stack.callback(Devnet(tmp_path).down)
    first_release("devnet", "up", "--nodes", 2, "--home", tmp_path)
    for _ in range(2):
        assert cli.run(["devnet", "upgrade", "--home", str(tmp_path), "--json"]) == 0
        nodes = json.loads(capsys.readouterr().out)["nodes"]
        assert [node["protocol_version"] for node in nodes] == [2, 2]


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
