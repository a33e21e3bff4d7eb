"""Each failure in docs/nodes.md, and then its recovery exactly as it is written there."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from priorchain import cli
from priorchain.chain.genesis import Genesis
from priorchain.chain.keys import Key
from priorchain.chain.light import read_header
from priorchain.client import Unavailable
from priorchain.node.consensus.cometbft import last_vote
from priorchain.node.consensus.signed import Signed
from priorchain.node.server import signing
from priorchain.node.server.backups import back_up
from priorchain_ledger import Damaged, Fault
from tests.damage import downgrade, edit
from tests.in_process import bank_of, prior, tokens
from tests.live import (
    LiveSchema,
    assert_in_step,
    connect,
    eventually,
    funded,
    health,
    manual,
    need,
    running,
    set_parameters,
)

pytestmark = pytest.mark.slow
STEPS = manual("nodes.md")


def shell(home, script, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment["PRIORCHAIN_HOME"] = str(home.path)
    return subprocess.Popen(
        ["bash", "-ec", script], env=environment, stdout=subprocess.PIPE, text=True
    )


def follow(title, home, **variables):
    with shell(home, STEPS[title], **variables) as process:
        output = process.stdout.read()
    assert process.returncode == 0
    return output


@contextmanager
def recovered(title, home, **variables):
    """For a script that ends by running the node."""
    with shell(home, STEPS[title], **variables) as process:
        try:
            with home.client() as client:
                eventually(lambda: process.poll() is not None or not client.status().problem)
            assert process.poll() is None
            yield
        finally:
            if pid := home.pid():
                os.kill(pid, signal.SIGTERM)


def refusal(home):
    """Why the node will not run."""
    command = [sys.executable, "-m", "priorchain", "node", "run", "--json", "--home", home.path]
    done = subprocess.run(command, capture_output=True, timeout=120)
    return json.loads(done.stdout)["error"]["message"]


def height_of(other, home):
    answer = follow("ask another node", home, OTHER=other.config().listen)
    return int(re.search(r"^height:? +(\d+)", answer, re.MULTILINE)[1])


def test_a_bank_that_is_damaged_in_use_is_never_served_backed_up_or_signed(
    new_devnet, tmp_path, stack, capsys
):
    devnet = new_devnet(2)
    home = devnet.nodes[0]
    orderer, follower = (stack.enter_context(connect(devnet, index)) for index in range(2))
    live = LiveSchema(orderer, devnet, tmp_path)
    live.play()
    edit(home.ledger_file, "UPDATE current_bank SET data = zeroblob(length(data))")

    with pytest.raises(Unavailable):
        orderer.bank(live.name)
    cause = "damaged ledger: a row of table current_bank fails its checksum"
    assert health(home) == (503, cause)
    assert cli.run(["node", "status", "--home", str(home.path)]) == 0
    assert cause in capsys.readouterr().out
    eventually(lambda: cause in follower.status().problem)
    with pytest.raises(Unavailable):
        funded(orderer, devnet)
    with pytest.raises(Damaged, match=f"{home.ledger_file} is damaged"):
        back_up(home, tmp_path / "backup")
    devnet.stop_node(0)
    assert refusal(home).endswith("fails its checksum. Run `priorchain node repair`")

    with recovered("a damaged ledger", home):
        live.play()
        assert_in_step(orderer, follower)
        assert orderer.bank(live.name) == follower.bank(live.name) == bank_of(prior(), 2)


def test_a_follower_finds_a_lost_row_unasked_and_fetches_what_it_cannot_replay(new_devnet, stack):
    devnet = new_devnet(2)
    home = devnet.nodes[1]
    orderer, follower = (stack.enter_context(connect(devnet, index)) for index in range(2))
    key = funded(follower, devnet)
    follower.stake(key, tokens(1))
    edit(home.ledger_file, "DELETE FROM block WHERE height = 2")
    eventually(lambda: "damaged ledger: table block has lost" in follower.status().problem)
    devnet.stop_node(1)
    with recovered("a damaged ledger", home):
        assert_in_step(orderer, follower)
        assert follower.block(2) == orderer.block(2)


def test_an_orderer_that_lost_its_blocks_or_its_record_signs_nothing_twice(
    new_devnet, tmp_path, stack, capsys
):
    devnet, stale = new_devnet(2), tmp_path / "stale"
    home, other = devnet.nodes
    orderer, follower = (stack.enter_context(connect(devnet, index)) for index in range(2))
    back_up(home, stale)
    key = funded(orderer, devnet)
    receipt = orderer.stake(key, tokens(5))
    eventually(lambda: follower.status().height > receipt.height)
    devnet.stop_node(0)

    shutil.copy(stale / "ledger.db", home.ledger_file)
    assert "would fork the chain" in refusal(home)
    os.truncate(home.ledger_file, 0)
    assert "ends at 0: it would fork the chain" in refusal(home)
    for command in (["repair"], ["restore", str(stale)], ["reset-signing", "1"]):
        assert cli.run(["node", *command, "--home", str(home.path)]) == 1
        assert "has signed" in capsys.readouterr().err
    follow("on the follower", other, BACKUP=tmp_path / "fresh")
    with recovered("on the orderer", home, BACKUP=tmp_path / "fresh"):
        assert orderer.await_receipt(receipt.transaction_id) == receipt

    home.signed_file.unlink()
    assert f"{home.signed_file} is missing" in refusal(home)
    with recovered("a lost signing record", home, HEIGHT=height_of(other, home)):
        orderer.stake(key, tokens(1))
        assert_in_step(orderer, follower)
        assert follower.account(key.address).staked == tokens(6)


def test_an_orderer_commits_the_block_that_it_signed_just_before_it_failed(new_devnet):
    devnet = new_devnet(1)
    (home,) = devnet.nodes
    failing = "CREATE TRIGGER full BEFORE INSERT ON receipt BEGIN SELECT RAISE(ABORT, 'full'); END"
    edit(home.ledger_file, failing)
    with connect(devnet, 0, timeout=1, patience=0) as client, pytest.raises(Unavailable):
        funded(client, devnet)
    eventually(lambda: not home.pid())
    signed = Signed.load(home.signed_file).last_block()
    assert len(signed.transactions) == 1
    edit(home.ledger_file, "DROP TRIGGER full")
    devnet.up()
    with connect(devnet, 0) as client:
        assert client.block(signed.height).block == signed


def test_a_lone_node_gives_up_blocks_only_when_it_is_told_to(engine, new_devnet, tmp_path):
    devnet, backup = new_devnet(1, engine), tmp_path / "backup"
    (home,) = devnet.nodes
    with connect(devnet, 0) as client:
        kept, saved = funded(client, devnet), back_up(home, backup)
        lost = [funded(client, devnet) for _ in range(3)][-1]
        devnet.down()
        home.ledger_file.unlink()
        shutil.rmtree(home.cometbft_folder, ignore_errors=True)
        assert re.search("would fork the chain|may sign twice", refusal(home))
        with recovered("blocks that nobody has", home, HEIGHT=saved.height, BACKUP=backup):
            client.stake(kept, tokens(1))
            assert client.account(lost.address).balance == 0


@pytest.mark.usefixtures("cometbft")
def test_a_cometbft_node_returns_from_the_loss_of_each_of_its_files(new_devnet, stack):
    devnet = new_devnet(2, "cometbft", up=False)
    set_parameters(devnet, unbonding_ms=3_600_000)  # so that the node is not jailed meanwhile
    devnet.up()
    other, home = devnet.nodes
    theirs, ours = (stack.enter_context(connect(devnet, index)) for index in range(2))
    majority = Key.load(other.key_file)  # so that the chain goes on without this node
    theirs.transfer(devnet.faucet(), majority.address, tokens(1_501))
    theirs.stake(majority, tokens(1_500))
    eventually(lambda: read_header(ours.light_block()).voters[majority.public] == 2_500)
    devnet.stop_node(1)

    def assert_it_votes_again():
        key, since = Key.load(home.key_file).public, theirs.status().height

        def signers():
            commit = theirs.light_block(max(theirs.status().height - 1, since)).cometbft
            return [precommit.node_key for precommit in commit.precommits]

        eventually(lambda: key in signers())
        assert_in_step(theirs, ours)

    votes = last_vote.file_in(home.cometbft_folder)
    votes.unlink()
    assert re.search(f"may sign twice.*{votes}.*node reset-signing", refusal(home))
    with recovered("a lost signing record", home, HEIGHT=height_of(other, home) + 10):
        assert_it_votes_again()

    edit(home.ledger_file, "DELETE FROM nonce")
    assert "table nonce has lost" in refusal(home)
    with recovered("a damaged ledger", home):
        assert_it_votes_again()

    shutil.rmtree(home.cometbft_data / "blockstore.db")
    assert re.match("CometBFT keeps stopping: (ERROR|panic)", refusal(home))
    with recovered("damaged CometBFT stores", home):
        assert_it_votes_again()
    assert not any(node.slashed for node in theirs.nodes())


@pytest.mark.usefixtures("cometbft")
def test_a_full_disk_under_cometbft_stops_the_node_and_is_named(new_devnet, stack, capfd):
    need(os.geteuid() == 0 and shutil.which("mount"), "root, to mount a small disk")
    devnet = new_devnet(1, "cometbft", up=False)
    (home,) = devnet.nodes
    (disk := home.cometbft_folder).mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "small", disk], check=True)
    stack.callback(subprocess.run, ["umount", "--lazy", disk], check=True)
    client = stack.enter_context(connect(devnet, 0))
    with running(home) as node:
        eventually(lambda: not client.status().problem)
        key = funded(client, devnet)
        with (disk / "filler").open("wb", buffering=0) as filler:
            eventually(lambda: fill(filler) or node.poll() is not None)
        assert node.returncode == 1
    assert "no space left on device" in capfd.readouterr().err.lower().rpartition("\nerror: ")[2]
    (disk / "filler").unlink()
    devnet.up()
    client.stake(key, tokens(1))


def fill(file):
    with suppress(OSError):
        while file.write(bytes(2**20)):
            pass


@pytest.mark.parametrize("engine", ["embedded", "cometbft"])
def test_a_record_that_is_not_this_nodes_own_and_whole_is_refused(engine, new_devnet):
    home, other = new_devnet(2, engine, up=False).nodes
    genesis = Genesis.load(home.genesis_file)
    signed = signing.require_record(home, genesis)
    for text, cause in [
        ("", "cannot parse"),
        (other.signed_file.read_text(), "another key"),
        (signed.model_copy(update={"chain_id": "old"}).model_dump_json(), "of chain old"),
        (signed.model_copy(update={"block": "CAE="}).model_dump_json(), "not the one that was"),
        (signed.model_copy(update={"block": "/w=="}).model_dump_json(), "does not decode"),
    ]:
        home.signed_file.write_text(text)
        with pytest.raises(Fault, match=f"may sign twice.*{cause}"):
            signing.require_record(home, genesis)


def test_an_older_copy_of_cometbfts_votes_is_refused(new_devnet):
    (home,) = new_devnet(1, "cometbft", up=False).nodes
    genesis = Genesis.load(home.genesis_file)
    signing.reset(home, 9, force=False)
    assert signing.require_record(home, genesis).height == 9
    last_vote.start_after(home.cometbft_folder, 8)
    with pytest.raises(Fault, match="gone back from height 9 to 8"):
        signing.require_record(home, genesis)


def test_a_home_of_the_first_release_gets_a_record_unless_it_has_lost_its_own(engine, new_devnet):
    devnet = new_devnet(1, engine, up=False, protocol=1)
    (home,), genesis = devnet.nodes, Genesis.load(devnet.nodes[0].genesis_file)
    home.signed_file.unlink()
    with pytest.raises(Fault, match="is missing"):  # a newer key may have been copied here
        signing.require_record(home, genesis, is_new=True)
    home.key_file.write_bytes(Key.load(home.key_file).pem(passphrase=None))
    devnet.up()
    with connect(devnet, 0) as client:
        funded(client, devnet)
        height = client.status().height
    devnet.down()
    downgrade(home.ledger_file)
    home.signed_file.unlink()
    assert signing.require_record(home, genesis).height >= height > 0

    home.signed_file.unlink()
    home.ledger_file.unlink()
    shutil.rmtree(home.cometbft_folder, ignore_errors=True)
    assert "may sign twice" in refusal(home)
