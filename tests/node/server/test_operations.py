"""What an operator sees of a real node, and what becomes of it when its disk fails."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from priorchain import v1 as pb
from priorchain.client import Unavailable
from priorchain.node.devnet import Devnet, creation
from priorchain.node.protocol.audit import audit
from priorchain_ledger.records import Receipt
from priorchain_ledger.store import Store
from tests.in_process import tokens
from tests.live import connect, eventually, funded, health, metric, need, running


def log_of(home):
    return [json.loads(line) for line in home.log_file.read_text().splitlines() if line[0] == "{"]


def test_metrics_health_and_the_log_follow_the_chain(devnet, client):
    before = metric(devnet, "priorchain_transactions_total", node=1)
    receipt = client.stake(funded(client, devnet), tokens(1))
    eventually(lambda: metric(devnet, "priorchain_transactions_total", node=1) >= before + 2)
    assert metric(devnet, "priorchain_height", node=1) >= receipt.height
    eventually(lambda: metric(devnet, "priorchain_healthy", node=1) == 1)
    assert metric(devnet, "priorchain_block_execute_seconds_count", node=1) >= receipt.height
    assert metric(devnet, "priorchain_calls_total", node=1, method="GetNonce", result="OK") >= 2
    eventually(lambda: health(devnet.nodes[1]) == (200, ""))

    (entry,) = eventually(
        lambda: [e for e in log_of(devnet.nodes[1]) if e.get("height") == receipt.height]
    )
    assert (entry["level"], entry["message"], entry["transactions"]) == (
        "INFO",
        "committed a block",
        1,
    )
    assert entry["state_hash"] == client.block(receipt.height).state_hash.hex()
    assert entry["time"]


def test_stopping_ends_streams_by_name_and_leaves_one_whole_file(new_devnet):
    devnet = new_devnet(1)
    (home,) = devnet.nodes
    with connect(devnet, 0) as client:
        stream = client.watch_blocks()
        next(stream)
        devnet.down()
        with pytest.raises(Unavailable, match="shutting down"):
            list(stream)
    assert [entry["message"] for entry in log_of(home)] == ["started", "stopped"]
    assert [file.name for file in home.path.glob("ledger.db*")] == ["ledger.db"]


def assert_nothing_is_lost(devnet, receipts, failure):
    """The ledger holds what got a receipt, and at most the one that `failure` left in doubt."""
    devnet.up()
    with connect(devnet, 0) as client, closing(Store(devnet.nodes[0].ledger_file)) as store:
        assert [client.await_receipt(r.transaction_id) for r in receipts] == receipts
        in_doubt = re.findall(r"may yet commit: .* query receipt (\w+)", str(failure))
        with store.snapshot() as ledger:
            stored = ledger.scan(Receipt)
        unreported = {r.transaction_id for r in stored} - {r.transaction_id for r in receipts}
        assert unreported <= set(map(bytes.fromhex, in_doubt))
        assert not any(r.reason for r in stored)
        assert audit(store).transactions == len(stored)
        funded(client, devnet)


def store_part(client, devnet, size):
    part = pb.StoreBasisPart(data=os.urandom(size))
    return client.send(devnet.faucet(), pb.Action(store_basis_part=part))


def test_a_locked_database_stops_the_node_and_loses_nothing(new_devnet):
    devnet = new_devnet(1)
    (home,) = devnet.nodes
    with connect(devnet, 0, timeout=1, patience=0) as client:
        with connect(devnet, 0) as patient:
            receipts = [store_part(patient, devnet, 1)]
        with closing(sqlite3.connect(home.ledger_file)) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(Unavailable) as failure:
                store_part(client, devnet, 2)
            eventually(lambda: not home.pid())
    last = eventually(lambda: home.log_file.read_text().partition("\nerror: ")[2])
    assert last == f"cannot use the ledger {home.ledger_file}: database is locked\n"
    assert_nothing_is_lost(devnet, receipts, failure.value)


@pytest.mark.slow
def test_a_full_disk_stops_the_node_and_loses_nothing(tmp_path, stack, capfd):
    need(os.geteuid() == 0 and shutil.which("mount"), "root, to mount a small disk")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=6m", "small", tmp_path], check=True)
    stack.callback(subprocess.run, ["umount", "--lazy", tmp_path], check=True)
    devnet, receipts = Devnet(tmp_path), []
    creation.create(devnet.folder, 1, "embedded")
    stack.callback(devnet.down)
    with running(devnet.nodes[0]) as node, connect(devnet, 0, timeout=3, patience=0) as client:
        eventually(client.status)
        with pytest.raises(Unavailable) as failure:
            receipts.extend(store_part(client, devnet, 300_000) for _ in range(100))
        assert node.wait() == 1
    assert receipts
    causes = ("ledger.db: database or disk is full\n", "signed.json: No space left on device\n")
    assert capfd.readouterr().err.endswith(causes)
    subprocess.run(["mount", "-o", "remount,size=64m", tmp_path], check=True)
    assert_nothing_is_lost(devnet, receipts, failure.value)
