"""Real nodes with real certificates, set up and reached from the command line."""

import shutil
import ssl
from types import SimpleNamespace

import pytest
import trustme

from priorchain import Client
from priorchain.client import Tls, Unavailable
from priorchain.client.tls import for_own_node
from priorchain.node.devnet.ports import free_endpoint
from priorchain.node.server.home import NodeHome
from tests.live import eventually, get, running

pytestmark = pytest.mark.slow


@pytest.fixture
def files(tmp_path):
    ours, theirs, pems = trustme.CA(), trustme.CA(), {}
    for name, issued in {
        "node": ours.issue_cert("localhost"),
        "member": ours.issue_cert("member.invalid"),
        "stranger": theirs.issue_cert("localhost"),
    }.items():
        pems |= {name: issued.cert_chain_pems[0], f"{name}_key": issued.private_key_pem}
    for name, pem in (pems | {"ca": ours.cert_pem, "other_ca": theirs.cert_pem}).items():
        pem.write_to_path(tmp_path / name)
    return SimpleNamespace(**{path.name: path for path in tmp_path.iterdir()})


def found(terminal, files, *options):
    """An orderer with a certificate for the name localhost. Returns its endpoint and its page's."""
    listen = free_endpoint()
    explorer = free_endpoint()
    tls = ["--tls-cert", files.node, "--tls-key", files.node_key, "--tls-ca", files.ca, *options]
    node = terminal("node", "init", "--listen", listen, "--explorer", explorer, *tls)
    terminal("keys", "new", "owner")
    terminal("genesis", "new")
    terminal("genesis", "add", "owner", 1_000, "--node-key", node["node_key"])
    return (place.replace("127.0.0.1", "localhost") for place in (listen, node["explorer"]))


def wait_for(terminal):
    with NodeHome(terminal.home).client() as own:
        eventually(own.status)


def refusal(endpoint, tls=None):
    with Client(endpoint, tls=tls, patience=0) as client, pytest.raises(Unavailable) as caught:
        client.status()
    return str(caught.value)


def test_a_client_trusts_only_the_right_authority_and_name(new_terminal, files):
    operator = new_terminal()
    endpoint, page = found(operator, files)
    with running(NodeHome(operator.home)):
        wait_for(operator)
        assert operator("account", "owner")["balance"] == "900"
        asked = operator("account", "owner", "--node", endpoint, "--tls-ca", files.ca)
        assert asked["balance"] == "900"
        assert get(page, ssl.create_default_context(cafile=files.ca))[0] == 200

        assert "CERTIFICATE_VERIFY_FAILED" in refusal(f"tls://{endpoint}")
        assert "CERTIFICATE_VERIFY_FAILED" in refusal(endpoint, Tls(files.other_ca))
        assert "Hostname Verification" in refusal(endpoint, Tls(files.ca, server_name="other"))
        assert "if it uses TLS" in refusal(endpoint)
        assert "only a devnet has a faucet" in operator.fails("faucet", "owner", 1)


def test_mutual_tls_admits_members_and_their_followers_and_nobody_else(new_terminal, files):
    operator, member = new_terminal("operator"), new_terminal("follower")
    endpoint, page = found(operator, files, "--mutual-tls")
    identity = ["--tls-ca", files.ca, "--tls-cert", files.member, "--tls-key", files.member_key]
    member("node", "init", "--listen", free_endpoint(), "--orderer", f"tls://{endpoint}", *identity)
    shutil.copy(operator.home / "genesis.json", member.home)
    shutil.copytree(operator.home / "keys", member.home / "keys")
    with running(NodeHome(operator.home)), running(NodeHome(member.home)):
        wait_for(operator), wait_for(member)
        member("stake", "owner", 5)
        assert member("account", "owner", "--node", endpoint, *identity)["staked"] == "105"

        assert "asks for a certificate" in refusal(endpoint, Tls(files.ca))
        assert "cannot reach" in refusal(
            endpoint, Tls(files.ca, files.stranger, files.stranger_key)
        )
        browser = ssl.create_default_context(cafile=files.ca)
        with pytest.raises(OSError, match=r"(?i)certificate|closed|EOF|reset"):
            get(page, browser)
        browser.load_cert_chain(files.member, files.member_key)
        assert get(page, browser)[0] == 200


def test_init_refuses_an_exposed_node_and_bad_files_and_writes_nothing(new_terminal, files):
    terminal = new_terminal()
    for options, cause in [
        (["--listen", "0.0.0.0:7450"], "--allow-plaintext"),
        (["--listen", "0.0.0.0:7450", "--allow-plaintext"], "--mutual-tls, or accept"),
        (["--explorer", "[::]:7452", "--allow-plaintext"], "with --public"),
        (["--tls-cert", files.node], "a certificate and its key go together"),
        (["--tls-cert", files.node, "--tls-key", files.member_key], "is not the key of"),
        (["--tls-cert", files.node_key, "--tls-key", files.node_key], "not a PEM certificate"),
        (["--tls-cert", files.node, "--tls-key", files.node], "not an unencrypted PEM private key"),
        (["--tls-cert", "nowhere", "--tls-key", files.node_key], "cannot read"),
    ]:
        assert cause in terminal.fails("node", "init", *options)
    assert not terminal.home.exists()
    assert terminal("node", "init", "--listen", "0.0.0.0:7450", "--allow-plaintext", "--public")


def test_a_node_with_a_self_signed_certificate_is_trusted_by_its_own_home(files):
    assert for_own_node(Tls(None, files.ca)).ca == files.ca
    assert for_own_node(Tls(None, files.node)) == Tls(None, files.node, server_name="localhost")
