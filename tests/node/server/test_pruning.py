"""Running nodes that keep only recent blocks."""

import re
import subprocess
import sys

import pytest

from priorchain import Client
from priorchain.client import Trust
from priorchain.node.server.repair import repair
from priorchain_ledger import Reason
from tests.in_process import bank_of, prior, rejected, tokens
from tests.live import (
    LiveSchema,
    assert_in_step,
    configure,
    connect,
    eventually,
    funded,
    running,
)
from tests.node.server.test_recovery import recovered


def test_a_node_prunes_once_asked_and_one_left_behind_is_told_how_to_return(
    new_devnet, engine, tmp_path, stack
):
    devnet = new_devnet(1, engine)
    pruner, client = devnet.nodes[0], stack.enter_context(connect(devnet, 0))
    live = LiveSchema(client, devnet, tmp_path)
    record = live.play()
    devnet.add_node()
    late = devnet.nodes[1]
    left_at = devnet.status()[1].height
    devnet.down()

    devnet.start_node(0)
    assert client.status().earliest_height == 0
    devnet.stop_node(0)
    configure(pruner, keep_blocks=10)
    devnet.start_node(0)
    eventually(lambda: funded(client, devnet) and client.status().earliest_height > left_at + 40)
    with rejected(Reason.PRUNED, "earliest height"):
        client.block(left_at)
    with Client(client.endpoint, trust=Trust.genesis(pruner.genesis_file, expires=False)) as wary:
        assert (wary.round(live.name), wary.bank(live.name)) == (record, bank_of(prior()))

    if engine == "embedded":
        # By itself, since a devnet would sync it.
        command = [sys.executable, "-m", "priorchain", "node", "run", "--home", late.path]
        failed = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert re.search("error: .*is pruned.*priorchain node sync", failed.stderr)
    else:
        with running(late), late.client() as stuck:
            eventually(lambda: "priorchain node sync" in stuck.status().problem)
            assert stuck.status().height < left_at + 40
    with rejected(Reason.PRUNED, "priorchain node sync"):
        repair(late, id)
    with recovered("from a snapshot", late, OTHER=client.endpoint), late.client() as returned:
        eventually(lambda: not returned.status().problem)
        returned.stake(live.key, tokens(1))
        assert_in_step(client, returned)


@pytest.mark.usefixtures("cometbft")
def test_cometbft_starts_again_after_its_old_votes_are_deleted(new_devnet, stack):
    devnet = new_devnet(1, "cometbft", up=False, keep_blocks=10)
    (votes := devnet.nodes[0].cometbft_data / "cs.wal").mkdir(parents=True)
    for number in (998, 999, 1000):
        (votes / f"wal.{number}").touch()
    devnet.up()
    eventually(lambda: sorted(file.name for file in votes.iterdir()) == ["wal", "wal.1000"])
    devnet.down()
    devnet.up()
    funded(stack.enter_context(connect(devnet, 0)), devnet)
