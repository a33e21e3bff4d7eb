import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from priorchain import Client
from priorchain.node.devnet.ports import free_endpoint
from tests.live import get

pytestmark = pytest.mark.slow


def test_operators_start_their_own_network_from_a_shared_genesis(new_terminal):
    first, second = new_terminal("first"), new_terminal("second")
    orderer = free_endpoint()
    follower = free_endpoint()
    keys = [
        first("node", "init", "--listen", orderer)["node_key"],
        second("node", "init", "--listen", follower, "--orderer", orderer)["node_key"],
    ]
    first("genesis", "new", "--chain-id", "ours")
    assert "lists no node" in first.fails("node", "run")
    for operator, node_key in zip((first, second), keys, strict=True):
        address = operator("keys", "new", "owner")["address"]
        first("genesis", "add", address, "1000", "--node-key", node_key)
    assert "listed 2 times" in first.fails("genesis", "add", address, "5")
    assert first.fails("genesis", "new").startswith("ALREADY_EXISTS")
    shutil.copy(first.home / "genesis.json", second.home)
    assert second("genesis", "show")["id"] == first("genesis", "show")["id"]

    with ExitStack() as stack:
        nodes = []
        for operator in (first, second):
            command = [sys.executable, "-m", "priorchain", "node", "run", "--home", operator.home]
            nodes.append(stack.enter_context(subprocess.Popen(command)))
            stack.callback(nodes[-1].send_signal, signal.SIGTERM)
        for endpoint in (orderer, follower):
            with Client(endpoint, patience=60) as client:
                assert client.chain_id == "ours"
        first("transfer", "owner", address, "50", "--node", follower)
        assert second("account", "owner")["balance"] == "950"
        assert "already running" in second.fails("node", "run")
    assert [node.returncode for node in nodes] == [0, 0]

    (ledger,) = second("audit")["ledgers"]
    assert (ledger["transactions"], ledger["supply"], ledger["pools"]["staked"]) == (
        1,
        "2000",
        "200",
    )
    assert "the genesis is final" in first.fails("genesis", "add", "owner", "5")


def test_a_stopped_node_stays_listed_and_returns_caught_up(new_terminal):
    terminal = new_terminal()
    started = terminal.text("devnet", "up", "--nodes", 2)
    try:
        assert "Latest transactions" in get(started.rpartition("Explorer: ")[2].strip())[1]
        stopped = terminal("devnet", "stop-node", 1)["nodes"][1]
        assert (stopped["pid"], stopped["height"]) == (None, None)
        key = terminal.new_key(funds=3)
        first, second = terminal("devnet", "start-node", 1)["nodes"]
        assert (first["height"], first["state_hash"]) == (second["height"], second["state_hash"])
        assert terminal("account", key, "--node", stopped["endpoint"])["balance"] == "3"
    finally:
        terminal("devnet", "down")
    assert len(terminal("audit")["ledgers"]) == 2


def test_a_genesis_account_keeps_enough_to_unstake(new_terminal):
    operator = new_terminal()
    node_key = operator("node", "init")["node_key"]
    operator("keys", "new", "owner")
    operator("genesis", "new")
    add = ["genesis", "add", "owner", "100", "--node-key", node_key]
    most = re.search(r"the most is (99\.99\d+)\.", operator.fails(*add))[1]
    assert operator(*add, "--stake", most)["accounts"][0]["stake"] == most


def test_an_address_that_nobody_can_dial_is_never_given_out(new_terminal, caplog):
    hidden, public = new_terminal("hidden"), new_terminal("public")
    init = ["node", "init", "--peer-listen", "0.0.0.0:7451"]
    assert hidden(*init)["peer"] is None
    assert "set peer_address" in caplog.text
    assert "cannot dial [::]:1" in public.fails(*init, "--peer-address", "[::]:1")
    node = public(*init, "--peer-address", "node.example.org:17451")
    assert node["peer"].endswith("@node.example.org:17451")

    public("keys", "new", "owner")
    public("genesis", "new", "--engine", "cometbft")
    add = ["genesis", "add", "owner", "1000", "--node-key", node["node_key"], "--peer"]
    assert "no other machine can dial" in public.fails(*add, node["peer"][:41] + "0.0.0.0:7451")
    assert public(*add, node["peer"])["accounts"][0]["peer"] == node["peer"]
