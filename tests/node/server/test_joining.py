"""Joining by snapshot, between real nodes."""

import base64
import json
import tomllib
from pathlib import Path

import pytest

from priorchain import Client, PriorchainError, cli
from priorchain import v1 as pb
from priorchain.chain.cometbft import signed_bytes as cometbft_signed_bytes
from priorchain.chain.genesis import Genesis
from priorchain.chain.keys import Key, node_id
from priorchain.chain.light import read_header
from priorchain.client import Trust
from priorchain.client.snapshots import SnapshotSource
from priorchain.disk.pid_lock import PidLock
from priorchain.node.consensus.cometbft.rpc import Rpc
from priorchain.node.devnet.ports import free_endpoint
from priorchain.node.server import joining
from priorchain.node.server.config import Config
from priorchain.node.server.home import NodeHome
from priorchain_ledger import Reason
from tests.in_process import bank_of, prior, rejected, tokens
from tests.live import LiveSchema, assert_in_step, connect, eventually, funded, running


def source_at(client, **limit):
    header = read_header(client.light_block())
    return joining.Source(client.endpoint, (header.height, header.hash), **limit)


def test_a_node_joins_with_only_a_peer_and_a_header(new_devnet, engine, tmp_path, stack, capsys):
    devnet, home = new_devnet(1, engine), NodeHome(tmp_path / "new")
    founder = stack.enter_context(connect(devnet, 0))
    live = LiveSchema(founder, devnet, tmp_path)
    record = live.play()

    assert cli.run(["node", "header", "--node", founder.endpoint]) == 0
    joined = ["--sync-from", founder.endpoint, "--trust", capsys.readouterr().out.strip()]
    places = ["--listen", free_endpoint(), "--peer-listen", free_endpoint()]
    assert cli.run(["node", "init", "--home", str(home.path), *places, *joined, "--json"]) == 0
    height = json.loads(capsys.readouterr().out)["height"]

    stack.enter_context(running(home))
    client = stack.enter_context(home.client(trust=Trust.genesis(home.genesis_file, expires=False)))
    eventually(lambda: not client.status().problem)
    assert client.status().earliest_height == height + 1
    assert (client.round(live.name), client.bank(live.name)) == (record, bank_of(prior()))
    with rejected(Reason.PRUNED, f"earliest height is {height + 1}"):
        client.block(1)
    live.client = stack.enter_context(home.client())
    assert live.play().outcome == pb.OUTCOME_ACCEPTED
    assert_in_step(founder, client)


@pytest.mark.usefixtures("cometbft")
def test_a_joined_node_survives_a_start_with_no_peer_and_then_proposes_in_turn(
    new_devnet, tmp_path, stack
):
    devnet, home = new_devnet(2, "cometbft"), NodeHome(tmp_path / "new")
    founder = stack.enter_context(connect(devnet, 0))
    config = Config(listen=free_endpoint(), peer_listen=free_endpoint(), block_interval_ms=200)
    owner = funded(founder, devnet)
    height = joining.join(home, config, source_at(founder))
    config = home.config()

    config.model_copy(update={"peers": ()}).save(home.config_file, overwrite=True)
    with running(home), home.client() as client:
        eventually(lambda: "connected peers: 0" in client.status().problem)
        assert client.status().height == height
    config.save(home.config_file, overwrite=True)

    stack.enter_context(running(home))
    client, key = stack.enter_context(home.client()), Key.load(home.key_file)
    eventually(lambda: not client.status().problem)
    client.stake(owner, tokens(900))
    client.register_node(owner, key)

    def has_proposed_at_once():
        block = founder.light_block().cometbft
        return block.round == 0 and block.header.proposer_address.hex() == node_id(key.public)

    eventually(has_proposed_at_once)


def test_a_devnet_grows_from_its_first_blocks_and_from_a_joined_node(new_devnet, engine):
    devnet = new_devnet(1, engine)
    assert devnet.add_node() == 1
    first, second = devnet.status()
    assert (first.earliest_height, second.protocol_version, second.problem) == (0, 3, "")
    assert second.earliest_height > 1
    with connect(devnet, 0) as founder, connect(devnet, 1) as joined:
        funded(joined, devnet)
        assert_in_step(founder, joined)
        home = NodeHome(devnet.folder.with_name("third"))
        assert joining.join(home, Config(), source_at(joined)) >= second.earliest_height


def test_a_node_is_not_added_while_another_is_being_added(new_devnet):
    devnet = new_devnet(1)
    refused = pytest.raises(PriorchainError, match="another `devnet add-node` is under way")
    with PidLock(devnet.folder / "adding.lock").held(), refused:
        devnet.add_node()
    assert devnet.add_node() == 1


def test_a_devnet_syncs_a_node_that_the_others_have_pruned_past(new_devnet):
    devnet = new_devnet(2, keep_blocks=10)
    devnet.stop_node(1)
    with connect(devnet, 0) as client:
        stopped_at = client.status().height
        while client.status().earliest_height < stopped_at + 5:
            funded(client, devnet)
    devnet.down()
    devnet.up()
    assert [node.height > stopped_at + 5 for node in devnet.status()] == [True, True]


def test_an_orderer_syncs_from_a_follower_only_as_far_on_as_itself(new_devnet):
    devnet = new_devnet(3)
    orderer = devnet.nodes[0]
    with connect(devnet, 0) as first, connect(devnet, 1) as second, connect(devnet, 2) as third:
        funded(first, devnet)
        assert_in_step(first, third)
        devnet.stop_node(2)
        late = funded(first, devnet)
        assert_in_step(first, second)
        devnet.stop_node(0)
        orderer.ledger_file.unlink()
        with rejected(Reason.BAD_ARGUMENT, "--state-hash"):
            joining.sync(orderer, source_at(second))
        with running(devnet.nodes[2]):
            stale = eventually(lambda: third.status().state_hash)
            with pytest.raises(PriorchainError, match="fork the chain"):
                joining.sync(orderer, source_at(third, state_hash=stale))
        with pytest.raises(PriorchainError, match="state hash"):
            joining.sync(orderer, source_at(second, state_hash=stale))
        joining.sync(orderer, source_at(second, state_hash=second.status().state_hash))
        devnet.start_node(0)
        assert first.account(late.address).balance
        funded(first, devnet)
        assert_in_step(first, second)


def double_vote(block, key):
    """As CometBFT's RPC takes it."""

    def vote(byte):
        parts = pb.CometBlockId.Parts(total=1, hash=byte * 32)
        cast = pb.CometLightBlock(
            header=block.header, block_id=pb.CometBlockId(hash=byte * 32, parts=parts)
        )
        signed = cometbft_signed_bytes(cast, cast.precommits.add(timestamp=block.header.time))
        return {
            "type": 2,
            "height": str(block.header.height),
            "round": 0,
            "block_id": {"hash": byte.hex() * 32, "parts": {"total": 1, "hash": byte.hex() * 32}},
            "timestamp": block.header.time.ToJsonString(),
            "validator_address": node_id(key.public),
            "validator_index": 0,
            "signature": base64.b64encode(key.sign(signed)).decode(),
        }

    power = str(block.voters[0].power)
    facts = {"TotalVotingPower": power, "ValidatorPower": power}
    votes = {"vote_a": vote(b"\1"), "vote_b": vote(b"\2")}
    value = votes | facts | {"Timestamp": block.header.time.ToJsonString()}
    return {"type": "tendermint/DuplicateVoteEvidence", "value": value}


@pytest.mark.usefixtures("cometbft")
def test_a_joined_node_accepts_evidence_from_before_its_snapshot(new_devnet, stack):
    devnet = new_devnet(1, "cometbft")
    founder, key = stack.enter_context(connect(devnet, 0)), Key.load(devnet.nodes[0].key_file)
    eventually(lambda: founder.status().height > 3)
    cited = founder.light_block(founder.status().height - 2).cometbft
    devnet.add_node()
    joined = stack.enter_context(connect(devnet, 1))
    assert joined.status().earliest_height > cited.header.height + 1

    config = tomllib.loads((devnet.nodes[0].cometbft_folder / "config/config.toml").read_text())
    rpc = Rpc(Path(config["rpc"]["laddr"].removeprefix("unix://")))
    rpc.call("broadcast_evidence", evidence=double_vote(cited, key))
    eventually(lambda: joined.account(key.address).staked == tokens(950))
    assert_in_step(founder, joined)


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def other_fee(offer):
    fields = json.loads(offer.genesis)
    fields["parameters"]["fee"] = "5"
    offer.genesis = Genesis.checked(fields, "").canonical()


def setting(name, change):
    return lambda message: setattr(message, name, change(getattr(message, name)))


OFFER, CHUNK = pb.GetSnapshotResponse, pb.GetSnapshotChunkResponse
LIES = {
    "altered": ({CHUNK: setting("data", lambda d: flip(d, len(d) // 2))}, "snapshot"),
    "cut": ({CHUNK: setting("data", lambda d: d[:-1])}, "cut or padded"),
    "padded": ({CHUNK: setting("data", lambda d: d + b"x")}, "cut or padded"),
    "cut, and offered so": (
        {OFFER: setting("size", lambda n: n - 9), CHUNK: setting("data", lambda d: d[:-9])},
        "snapshot",
    ),
    "oversized": ({OFFER: setting("size", lambda n: 2**40)}, "takes 1099511627776 bytes"),
    "another genesis": ({OFFER: other_fee}, "not the one inside it"),
    "no genesis": ({OFFER: setting("genesis", lambda g: b"[" * 100_000)}, "genesis is not valid"),
    "no height": ({OFFER: setting("height", lambda h: 2**64 - 1)}, "no snapshot can be"),
}


@pytest.mark.parametrize(("changes", "cause"), LIES.values(), ids=LIES)
def test_a_false_snapshot_is_refused_and_leaves_nothing(
    devnet, stack, tmp_path, monkeypatch, changes, cause
):
    def changed(node, *arguments, **options):
        answer = Client._call(node, *arguments, **options)
        changes.get(type(answer), id)(answer)
        return answer

    source = source_at(stack.enter_context(connect(devnet, 0)))
    monkeypatch.setattr(SnapshotSource, "_call", changed)
    with pytest.raises(PriorchainError, match=cause):
        joining.join(NodeHome(tmp_path), Config(), source)
    assert list(tmp_path.iterdir()) == []


def test_a_snapshot_older_than_the_trusted_header_is_tied_to_it_by_hashes(devnet, stack):
    client, node = stack.enter_context(connect(devnet, 0)), SnapshotSource(devnet.endpoint())
    stack.enter_context(node)
    genesis, first = Genesis.load(devnet.nodes[0].genesis_file), client.status().height
    for _ in range(4):
        funded(client, devnet)
    heights, trusted = range(first, first + 2), source_at(client).trusted
    assert node.verified_blocks(heights, trusted, genesis) == list(map(client.light_block, heights))
    with pytest.raises(PriorchainError, match="not the trusted one"):
        node.verified_blocks(heights, (trusted[0], bytes(32)), genesis)
    node.light_block = lambda height: client.light_block(height + (height == first))
    with pytest.raises(PriorchainError, match=f"header {first} is not the one that"):
        node.verified_blocks(heights, trusted, genesis)


def test_a_home_keeps_to_its_genesis(client, new_devnet):
    with rejected(Reason.WRONG_CHAIN, "another genesis"):
        joining.sync(new_devnet(2, up=False).nodes[1], source_at(client))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--sync-from", "127.0.0.1:1"], "go together"),
        (["--sync-from", "127.0.0.1:1", "--trust", "7"], "is not HEIGHT:HASH"),
        (["--sync-from", "nowhere", "--trust", "7:" + "0" * 64], "is not HOST:PORT"),
    ],
)
def test_a_mistake_in_the_flags_is_named(tmp_path, capsys, arguments, cause):
    assert cli.run(["node", "init", "--home", str(tmp_path), *arguments])
    assert cause in capsys.readouterr().err
