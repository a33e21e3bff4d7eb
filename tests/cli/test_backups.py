import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from priorchain.chain.keys import Key
from priorchain.node.server import backups
from priorchain_ledger import Amount, PriorchainError
from priorchain_ledger.scrub import scrub
from priorchain_ledger.store import Store
from tests.cli.conftest import Terminal
from tests.damage import forge
from tests.in_process import Chain, SeatedSchema
from tests.live import assert_in_step, connect, eventually, funded
from tests.node.protocol.history import play, prune


@contextmanager
def payments(devnet):
    """Payments to a new address, all the while. Yields it, and the receipts as they come."""
    stop, recipient, receipts = threading.Event(), Key.generate().address, []

    def pay():
        while not stop.is_set():
            receipts.append(client.transfer(devnet.faucet(), recipient, Amount(1)))

    with connect(devnet, 0) as client, ThreadPoolExecutor(1) as threads:
        paying = threads.submit(pay)
        try:
            eventually(lambda: len(receipts) > 2)
            yield recipient, receipts
        finally:
            stop.set()
        paying.result()


def test_a_busy_network_is_backed_up_and_a_lost_ledger_restored(new_devnet, tmp_path, capsys):
    devnet, old, fresh = new_devnet(2), tmp_path / "old", tmp_path / "fresh"
    orderer, follower = (Terminal(node.path, capsys) for node in devnet.nodes)
    with payments(devnet) as (recipient, receipts):
        saved = follower("node", "backup", old)
        eventually(lambda: receipts[-1].height > saved["height"])
    files = {file.name for file in old.iterdir()}
    assert files - {"header.binpb"} == {"backup.json", "genesis.json", "ledger.db", "SHA256SUMS"}
    assert follower.fails("node", "backup", old).startswith("ALREADY_EXISTS")
    assert "already running" in follower.fails("node", "restore", old)

    with connect(devnet, 0) as first, connect(devnet, 1) as second:
        eventually(lambda: second.status().height > receipts[-1].height)
        devnet.down()
        assert "would fork the chain" in orderer.fails("node", "restore", old)
        follower("node", "backup", fresh)
        devnet.nodes[0].ledger_file.write_text("a disk that failed" * 100)
        restored = orderer("node", "restore", fresh)
        assert "a disk that failed" in (tmp_path / restored["replaced"] / "ledger.db").read_text()
        assert follower("node", "restore", old)["state_hash"] == saved["state_hash"]
        devnet.up()
        funded(second, devnet)
        assert_in_step(first, second)
        assert second.account(recipient).balance == len(receipts)


def test_a_damaged_or_foreign_backup_is_refused_and_changes_nothing(
    devnet, client, new_terminal, tmp_path, capsys
):
    backup, own = tmp_path / "backup", new_terminal()
    funded(client, devnet)
    Terminal(devnet.nodes[1].path, capsys)("node", "backup", backup)
    own("node", "init")
    own("genesis", "new")
    assert "is not a backup" in own.fails("node", "restore", tmp_path)
    assert own.fails("node", "restore", backup).startswith("WRONG_CHAIN")

    (own.home / "genesis.json").unlink()
    (backup / "SHA256SUMS").unlink()  # as from release 0.2
    ledger = backup / "ledger.db"
    forge(ledger, "UPDATE receipt SET fee = 0")
    assert "is damaged: table receipt differs" in own.fails("node", "restore", backup)
    ledger.write_bytes(ledger.read_bytes()[:20_000])
    assert f"the ledger {ledger} is damaged" in own.fails("node", "restore", backup)
    assert {file.name for file in own.home.iterdir()} == {
        "node.toml",
        "node.pem",
        "peer.pem",
        "node.lock",
        "signed.json",
    }


def kill_a_backup_in_its_pause(home, folder):
    program = """
import os, shutil, signal
from priorchain.cli import main
shutil.copytree = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
main()
"""
    command = [sys.executable, "-c", program, "node", "backup", folder, "--home", home.path]
    assert subprocess.run(command).returncode == -signal.SIGKILL


@pytest.mark.usefixtures("cometbft")
def test_a_lone_cometbft_node_outlives_a_killed_backup_and_returns_from_a_whole_one(
    new_devnet, tmp_path, capsys
):
    devnet = new_devnet(1, "cometbft")
    (home,) = devnet.nodes
    operator = Terminal(home.path, capsys)
    with payments(devnet) as (recipient, receipts):
        saved = operator("node", "backup", tmp_path / "backup")
        kill_a_backup_in_its_pause(home, tmp_path / "cut short")
        paid = len(receipts)
        eventually(lambda: len(receipts) > paid + 1)
    assert not (tmp_path / "cut short").exists()
    assert list(tmp_path.glob(".*"))
    operator("node", "backup", tmp_path / "next")
    assert not list(home.cometbft_folder.glob(".*"))
    devnet.down()
    shutil.rmtree(home.cometbft_folder)
    home.ledger_file.unlink()
    assert operator("node", "restore", tmp_path / "backup")["replaced"] is None
    assert not list(tmp_path.glob(".*"))
    with pytest.raises(PriorchainError, match="may sign twice"):
        devnet.up()
    operator("node", "reset-signing", saved["height"], "--force")
    devnet.up()
    with connect(devnet, 0) as client:
        assert client.block(saved["height"]).state_hash.hex() == saved["state_hash"]
        assert client.account(recipient).balance >= sum(
            r.height <= saved["height"] for r in receipts
        )
        funded(client, devnet)


def test_a_ledger_of_the_first_release_is_backed_up_and_audited_as_it_is(new_terminal, tmp_path):
    operator, old = new_terminal(), Path(__file__).parents[1] / "compatibility/0.1/embedded"
    shutil.copytree(old, operator.home)
    ledger = operator.home / "ledger.db"
    with closing(sqlite3.connect(ledger)) as running_node:
        running_node.execute("PRAGMA journal_mode = WAL")
        running_node.execute("BEGIN IMMEDIATE")  # so any write would fail
        (audited,) = operator("audit")["ledgers"]
        assert operator("node", "backup", tmp_path / "b")["state_hash"] == audited["state_hash"]
    for file in (ledger, tmp_path / "b/ledger.db"):
        with closing(Store(file, read_only=True)) as store:
            assert store.revision() == "0001"


@pytest.mark.slow
def test_a_pruned_ledger_is_audited_and_restored_against_its_commitment(
    new_terminal, tmp_path, monkeypatch
):
    operator, other, backup = new_terminal(), new_terminal("other"), tmp_path / "backup"
    operator.home.mkdir()
    with closing(Chain(operator.home / "ledger.db", version=2)) as chain:
        chain.genesis.save(operator.home / "genesis.json")
        play(SeatedSchema(chain, agents=2, validators=1), 1)
        prune(chain)
        height = chain.machine.head.height
        said = operator.text("audit")
        assert f"was not replayed: its earliest height is {height - 2}" in said
        assert "Not checked: that the network signed" in said

        # The node makes a block while the copy is being checked.
        with monkeypatch.context() as patch:
            patch.setattr(backups, "scrub", lambda store: (scrub(store), chain.block()))
            assert operator("node", "backup", backup)["height"] == height
        assert operator("audit")["ledgers"][0]["signed"]

    other("node", "init")
    forged = shutil.copytree(backup, tmp_path / "forged")
    (forged / "SHA256SUMS").unlink()
    forge(forged / "ledger.db", "UPDATE nonce SET next = 0")
    assert "its state is not the one" in other.fails("node", "restore", forged)
    shutil.copy(backup / "ledger.db", forged)
    (forged / "header.binpb").write_bytes((backup / "header.binpb").read_bytes()[:-1] + b"?")
    assert f"header {height + 1} signs" in other.fails("node", "restore", forged)
    assert other("node", "restore", backup)["height"] == height


def test_a_backup_that_no_header_vouches_for_is_replayed_after_all(new_terminal, tmp_path):
    operator, other, backup = new_terminal(), new_terminal("other"), tmp_path / "backup"
    operator.home.mkdir()
    with closing(Chain(operator.home / "ledger.db", version=2)) as chain:
        chain.genesis.save(operator.home / "genesis.json")
        play(SeatedSchema(chain, agents=1, validators=1), 1)
        operator("node", "backup", backup)
        chain.block()
        operator("node", "backup", signed := tmp_path / "signed")
    other("node", "init")
    for folder in (backup, signed):
        (folder / "SHA256SUMS").unlink()
        forge(folder / "ledger.db", "DELETE FROM payout")  # which only a replay can find
    assert "table payout differs" in other.fails("node", "restore", backup, "--no-replay")
    assert other("node", "restore", signed, "--no-replay")["height"] == chain.machine.head.height


@pytest.fixture
def backed_up(new_terminal, tmp_path):
    """A stopped, pruned node, its backup, and an empty node."""
    operator, other, backup = new_terminal(), new_terminal("other"), tmp_path / "backup"
    operator.home.mkdir()
    with closing(Chain(operator.home / "ledger.db", version=2)) as chain:
        chain.genesis.save(operator.home / "genesis.json")
        play(SeatedSchema(chain, agents=1, validators=1), 1)
        prune(chain)
    other("node", "init")
    trust = ["--state-hash", operator("node", "backup", backup)["state_hash"]]
    return backup, other, trust


def test_a_pruned_backup_that_nothing_signs_needs_a_trusted_hash(backed_up):
    backup, other, trust = backed_up
    assert "no signature covers" in other.fails("node", "restore", backup)
    assert "is not 00" in other.fails("node", "restore", backup, "--state-hash", "00" * 32)
    assert not (other.home / "ledger.db").exists()
    assert other("node", "restore", backup, *trust)["state_hash"] == trust[1]


def test_any_changed_byte_of_a_backup_is_refused(backed_up):
    (backup, other, trust), chance = backed_up, random.Random(0)
    for file in sorted(backup.iterdir()):
        sound = file.read_bytes()
        for at in [0, len(sound) - 1, *chance.sample(range(len(sound)), 40)]:
            changed = sound[at] ^ chance.choice([1, 2, 32, 128, ord(" ") ^ ord("\t")])
            file.write_bytes(sound[:at] + bytes([changed]) + sound[at + 1 :])
            assert other.fails("node", "restore", backup, *trust).startswith("BAD_FILE"), (file, at)
        file.write_bytes(sound)
    (backup / ".DS_Store").write_text("a file manager's")
    assert other("node", "restore", backup, *trust)


@pytest.mark.parametrize(
    ("name", "sound", "damaged", "cause"),
    [
        ("ledger.db", b"indexbank_step_by_a", b"indexbank_\xf3tep_by_a", "is damaged"),
        ("ledger.db", b"height BIGINT NOT NULL", b"height BIGINU NOT NULL", "the definition of"),
        ("backup.json", b'"chain_id": "', b'"chain_id": "x', "is not the chain"),
        ("genesis.json", b'"chain_id": "', b'"chain_id": "x', "another genesis"),
    ],
)
def test_a_backup_with_no_list_of_hashes_is_checked_as_far_as_it_can_be(
    backed_up, name, sound, damaged, cause
):
    backup, other, trust = backed_up
    (backup / "SHA256SUMS").unlink()
    data = (backup / name).read_bytes()
    assert sound in data
    (backup / name).write_bytes(data.replace(sound, damaged))
    assert cause in other.fails("node", "restore", backup, *trust)


def test_a_table_name_that_is_no_longer_text_is_damage_and_is_repaired(new_devnet, capsys):
    devnet = new_devnet(1)
    devnet.down()
    node, file = Terminal(devnet.nodes[0].path, capsys), devnet.nodes[0].ledger_file
    file.write_bytes(file.read_bytes().replace(b"indexbank_step_by_a", b"indexbank_\xf3tep_by_a"))
    assert "is damaged" in node.fails("audit")
    assert node("node", "repair")["replaced"]
