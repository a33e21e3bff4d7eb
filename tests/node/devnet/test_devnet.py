import socket

import pytest

from priorchain import Client, PriorchainError
from priorchain.client import Unavailable
from priorchain_ledger import Reason
from tests.in_process import rejected, tokens
from tests.live import funded


def test_stopping_one_devnet_leaves_another_running_and_keeps_its_state(new_devnet, devnet, client):
    other = new_devnet(2)
    with Client(other.endpoint()) as theirs:
        key = funded(theirs, other)
    before = other.status()
    other.down()
    assert [(node.endpoint, node.pid) for node in other.status()] == [
        (n.endpoint, None) for n in before
    ]
    with pytest.raises(Unavailable, match="devnet up"):
        other.endpoint()
    assert client.account(funded(client, devnet).address).balance == tokens(1_000)

    host, _, port = before[0].endpoint.partition(":")
    with socket.create_server((host, int(port))):  # another program has taken the orderer's port
        other.up()
    with Client(other.status()[1].endpoint) as theirs:
        theirs.stake(key, tokens(1))
        assert theirs.account(key.address).staked == tokens(1)


def test_up_again_changes_nothing_and_refuses_another_size(devnet):
    pids = [node.pid for node in devnet.status()]
    devnet.up()
    with rejected(Reason.ALREADY_EXISTS, "has 2 nodes, not 4"):
        devnet.up(4)
    with rejected(Reason.NOT_FOUND, "no node 2"):
        devnet.stop_node(2)
    assert [node.pid for node in devnet.status()] == pids


def test_a_node_that_cannot_start_says_why_and_no_other_is_left_running(new_devnet):
    broken = new_devnet(2)
    broken.down()
    broken.nodes[1].ledger_file.write_text("not a ledger" * 100)
    with pytest.raises(PriorchainError, match=r"node 1 stopped: .*not a database"):
        broken.up()
    assert [node.pid for node in broken.status()] == [None, None]
