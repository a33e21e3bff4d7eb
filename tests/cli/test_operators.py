import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

from priorchain import Client
from priorchain.devnet.ports import free_endpoint
from tests.live import get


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
