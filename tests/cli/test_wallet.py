import subprocess
import sys

import pytest

from priorchain.chain.keys import Key
from priorchain.node.devnet.ports import free_endpoint
from priorchain_ledger import Amount
from tests.in_process import ALICE


def test_stake_adds_up_exactly_and_all_of_it_leaves(terminal):
    key = terminal.new_key(funds=10)
    terminal("stake", key, "1.001")
    terminal("stake", key, "4.1")
    assert terminal("account", key)["staked"] == "5.101"
    terminal("unstake", key, "all")
    account = terminal("account", key)
    assert (account["staked"], account["unbonding"]) == ("0", "5.101")
    assert "nothing staked" in terminal.fails("unstake", key, "all")


def test_a_transfer_finds_a_key_an_address_or_a_registered_name(terminal):
    sender, recipient = terminal.new_key(funds=10), terminal.new_key(funds=1)
    registered = terminal("register", recipient, "--name", f"{recipient}-public")
    before = float(terminal("account", recipient)["balance"])
    for to in (recipient, registered["address"], registered["name"]):
        receipt = terminal("transfer", sender, to, "2")["receipt"]
    assert float(terminal("account", recipient)["balance"]) == pytest.approx(before + 6)
    assert terminal("query", "receipt", receipt["transaction_id"]) == receipt


def test_a_mistake_is_named_and_costs_nothing(terminal, monkeypatch):
    key = terminal.new_key(funds=10)
    mistyped = ALICE.address[:-1] + ("a" if ALICE.address[-1] != "a" else "b")
    for arguments, expected in [
        (["stake", key, "-1"], "BAD_AMOUNT: amount '-1' is negative"),
        (["stake", key, "1,000"], "ambiguous"),
        (["stake", key, "11"], "BALANCE_TOO_LOW: cannot stake 11"),
        (["transfer", key, mistyped, "1"], "fails its checksum"),
        (["transfer", key, "nobody", "1"], "NOT_FOUND: 'nobody' is not an address"),
        (["stake", "nobody", "1"], "there is no key"),
        (["stake", key], "USAGE"),
        (["account", key, "--node", "localhost"], "is not HOST:PORT"),
        (["query", "bank", "nothing"], "there is no schema"),
        (["query", "receipt", "00" * 32], "NOT_FOUND"),
        (["demo", "--agents", "3"], "leaves no honest agent"),
    ]:
        assert expected in terminal.fails(*arguments)
    monkeypatch.setenv("PRIORCHAIN_PASSPHRASE", "wrong")
    assert terminal.fails("stake", key, "1").startswith("BAD_PASSPHRASE")
    monkeypatch.delenv("PRIORCHAIN_PASSPHRASE")
    assert "set PRIORCHAIN_PASSPHRASE" in terminal.fails("stake", key, "1")
    assert terminal("account", key)["balance"] == "10"


def test_a_key_moves_between_homes_and_is_never_replaced(new_terminal, tmp_path):
    here, there = new_terminal("here"), new_terminal("there")
    made = here("keys", "new", "alice")
    before = (here.home / "keys/alice.pem").read_bytes()
    assert here.fails("keys", "new", "alice").startswith("ALREADY_EXISTS")
    assert here.fails("keys", "new", "../alice").startswith("BAD_NAME")
    assert (here.home / "keys/alice.pem").read_bytes() == before

    (tmp_path / "exported.pem").write_text(here.text("keys", "export", "alice"))
    assert there("keys", "import", "alice", tmp_path / "exported.pem") == made
    assert there("keys", "list") == {"keys": [made]}

    ALICE.save(tmp_path / "plain.pem", passphrase=None)
    assert there("keys", "import", "plain", tmp_path / "plain.pem")["address"] == ALICE.address
    there("keys", "export", "plain", "--out", tmp_path / "locked.pem")
    assert "ENCRYPTED" in (tmp_path / "locked.pem").read_text()
    assert Key.load(tmp_path / "locked.pem", "correct horse").address == ALICE.address


def test_without_a_devnet_a_command_says_how_to_get_one(new_terminal):
    assert "priorchain devnet up" in new_terminal().fails("account", ALICE.address)


def test_processes_that_share_a_key_each_land_once(terminal):
    key = terminal.new_key()
    command = [sys.executable, "-m", "priorchain", "faucet", key, "1", "--home", terminal.home]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(6)]
    assert [process.wait() for process in processes] == [0] * 6
    assert terminal("account", key)["balance"] == "6"


def test_wallet_and_query_commands_load_nothing_heavy(terminal, live):
    key = terminal.new_key(funds=5)
    script = (
        "import sys; from priorchain import cli\n"
        "for line in sys.argv[2:]: assert cli.run([*line.split(), '--home', sys.argv[1]]) == 0\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    commands = [f"stake {key} 1", f"status {key}", f"query bank {live.name}", "devnet status"]
    done = subprocess.run(
        [sys.executable, "-c", script, terminal.home, *commands],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = set(done.stderr.split())
    assert "grpc" in loaded
    assert loaded.isdisjoint({"torch", "transformers", "sqlalchemy", "numba"})


def test_the_faucet_pays_only_on_its_own_devnet(terminal, new_terminal, new_devnet, client):
    other, key = new_devnet(1).endpoint(), terminal.new_key()
    assert "only a devnet has a faucet" in terminal.fails("faucet", key, 1, "--node", other)
    stranger = ["faucet", ALICE.address, 1, "--node", client.endpoint]
    assert "only a devnet has a faucet" in new_terminal().fails(*stranger)
    nodes = f"{free_endpoint()}, {client.endpoint}"
    assert terminal("faucet", key, 1, "--node", nodes)["amount"] == "1"


def test_a_stake_that_could_not_be_undone_is_refused_with_the_most_that_can(terminal):
    key = terminal.new_key(funds=10)
    for amount in ("10", "9.998"):
        refusal = terminal.fails("stake", key, amount)
        assert refusal.startswith("BALANCE_TOO_LOW")
    most = Amount.parse(refusal.rpartition("the most is ")[2])
    assert most > Amount.parse("9.997")
    assert "the most is" in terminal.fails("stake", key, most + 1)
    terminal("stake", key, most)
    assert terminal("unstake", key, "all")["amount"] == str(most)


def test_hidden_files_among_the_keys_are_ignored(new_terminal):
    terminal = new_terminal()
    terminal("keys", "new", "bob")
    (terminal.home / "keys/._bob.pem").write_bytes(b"\x00\x05\x16\x07\xff")
    assert [key["name"] for key in terminal("keys", "list")["keys"]] == ["bob"]


def test_a_tilde_in_a_path_is_the_home_folder(new_terminal, tmp_path, monkeypatch):
    terminal = new_terminal()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.chdir(tmp_path)
    address = terminal("keys", "new", "bob")["address"]
    terminal("keys", "export", "bob", "--out=~/k.pem")
    assert (tmp_path / "user/k.pem").exists()
    assert terminal("keys", "import", "copy", "~/k.pem")["address"] == address
    refusal = terminal.fails("node", "init", "--tls-cert=~/a.crt", "--tls-key=~/a.key")
    assert f"cannot read {tmp_path}/user/a.crt" in refusal
    terminal("keys", "export", "bob", "--out=~no-such-user.pem")
    assert (tmp_path / "~no-such-user.pem").exists()
