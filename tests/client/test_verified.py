"""A mock node passes on a real node's answers, and changes some."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import grpc
import pytest

from priorchain import Client
from priorchain import v1 as pb
from priorchain.chain import cometbft, headers
from priorchain.chain.genesis import Genesis
from priorchain.client import Trust, Unverified
from priorchain.node.devnet import Devnet
from priorchain.priors.schema import Origin
from priorchain_ledger import Reason
from tests.in_process import ALICE, bank_of, prior, rejected
from tests.live import LiveSchema, connect, enrolled, eventually

pytestmark = pytest.mark.slow

FORGED = bank_of(prior("-----"))


class Relay(grpc.GenericRpcHandler):
    def __init__(self, channel, edits):
        self._channel, self._edits = channel, edits

    def service(self, details):
        name = details.method.rpartition("/")[2]

        def relay(request, context):
            kind = getattr(pb, f"{name}Response")
            response = kind.FromString(self._channel.unary_unary(details.method)(request))
            self._edits.get(name, lambda response: None)(response)
            return response.SerializeToString()

        return grpc.unary_unary_rpc_method_handler(relay)


@pytest.fixture(scope="module", params=["embedded", "cometbft"])
def world(request, tmp_path_factory):
    """Two accepted rounds and a rejected one, with the proof that was served after the first."""
    if request.param == "cometbft":
        request.getfixturevalue("cometbft")
    home = tmp_path_factory.mktemp("verified")
    devnet = Devnet(home)
    devnet.up(2, request.param)
    with ExitStack() as stack:
        stack.callback(devnet.down)
        client = stack.enter_context(connect(devnet, 1))
        live = LiveSchema(client, devnet, home)
        live.play()
        live.old_proof = client._proofs.GetProof(pb.GetProofRequest(schema=live.name))
        live.play()
        live.play(live.agent(), live.validator(appraisal=[0] * 7))
        live.genesis = Genesis.load(devnet.nodes[0].genesis_file)
        yield live


@contextmanager
def through_mock(world, trust=None, **edits):
    with grpc.insecure_channel(world.client.endpoint) as channel:
        server = grpc.server(ThreadPoolExecutor(2), handlers=[Relay(channel, edits)])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            with Client(
                f"127.0.0.1:{port}", trust=trust or Trust.genesis(world.genesis, expires=False)
            ) as client:
                yield client
        finally:
            server.stop(None).wait()


def test_honest_answers_verify_from_a_genesis_and_from_a_header(world):
    plain, name = world.client, world.name
    with through_mock(world) as client:
        assert client.schema(name) == plain.schema(name)
        assert client.round(name) == plain.round(name, 3)
        assert client.aggregate(name) == plain.aggregate(name, 2)
        assert [client.bank(name, n) for n in (0, 1, None)] == [
            bank_of(prior(), n) for n in range(3)
        ]
        header = client.trusted_header
    with through_mock(world, Trust.header(header.height, header.hash)) as client:
        assert client.bank(name) == bank_of(prior(), 2)
    with (
        Client(plain.endpoint, trust=Trust.genesis(world.genesis, expires=False)) as client,
        rejected(Reason.NOT_FOUND),
    ):
        client.round(name, 4)


def raise_quality(proof):
    if proof.record:
        record = pb.Round.FromString(proof.record)
        record.aggregate.quality += 1
        proof.record = record.SerializeToString()


def change_state_hash(proof):
    block = proof.light_block
    if block.HasField("embedded"):
        block.embedded.header.state_hash = bytes(32)
    else:
        block.cometbft.header.app_hash = bytes(32)


def drop_a_signature(proof):
    block = proof.light_block
    if block.HasField("embedded"):
        block.embedded.header.signature = b""
    else:  # and count the other twice
        block.cometbft.precommits[1].CopyFrom(block.cometbft.precommits[0])


def sign_as_a_stranger(response):
    """A flawless header, but for who signed it."""
    if response.light_block.HasField("embedded"):
        block = response.light_block.embedded
        block.header.orderer = ALICE.public
        block.header.signature = ALICE.sign(headers.header_hash(block))
        return
    block = response.light_block.cometbft
    del block.voters[:], block.precommits[1:]
    block.voters.append(cometbft.voter(ALICE.public, 10**9))
    block.header.validators_hash = cometbft.voters_hash({ALICE.public: 10**9})
    block.block_id.hash = cometbft.header_hash(block.header)
    (precommit,) = block.precommits
    precommit.node_key, precommit.signature = (
        ALICE.public,
        ALICE.sign(cometbft.signed_bytes(block, precommit)),
    )


@pytest.mark.parametrize(
    ("query", "edits", "cause"),
    [
        (
            "bank",
            {"GetBank": lambda r: setattr(r, "bank", FORGED.encode())},
            "sent bytes that are not",
        ),
        (
            "bank",
            {"GetProof": lambda r: setattr(r.leaf, "bank_id", FORGED.id)},
            "is not in the state",
        ),
        (
            "bank",
            {"GetProof": lambda r: setattr(r.leaf, "closed_rounds", 1)},
            "is not in the state",
        ),
        (
            "aggregate",
            {"GetPrior": lambda r: setattr(r, "prior", prior("-----").data)},
            "sent bytes",
        ),
        ("aggregate", {"GetProof": raise_quality}, "round/.* is not in the state"),
        ("round", {"GetProof": lambda r: r.ClearField("record")}, "is not in the state"),
        ("schema", {"GetSchema": lambda r: r.ClearField("definition")}, "sent bytes"),
        ("bank", {"GetProof": change_state_hash}, "not signed by over|not the one that was signed"),
        ("bank", {"GetProof": drop_a_signature}, "not signed by over two thirds"),
        ("bank", {"GetProof": lambda r: r.Clear()}, "not the one that was signed"),
        ("bank", {"GetProof": sign_as_a_stranger}, "nodes that are trusted"),
        (
            "bank",
            dict.fromkeys(["GetProof", "GetLightBlock"], sign_as_a_stranger),
            "nodes that are trusted",
        ),
    ],
)
def test_an_altered_answer_is_refused(world, query, edits, cause):
    with through_mock(world, **edits) as client, pytest.raises(Unverified, match=cause):
        getattr(client, query)(world.name)


def test_a_stale_answer_is_refused(world):
    def replay(response):
        if lying:
            response.CopyFrom(world.old_proof)

    lying = False
    with through_mock(world, GetProof=replay) as client:
        client.bank(world.name)
        lying = True
        with pytest.raises(Unverified, match=r"stale: .* is already known"):
            client.bank(world.name)
    strict = replace(Trust.genesis(world.genesis, expires=False), max_age=0.001)
    with (
        through_mock(world, strict, GetProof=replay) as client,
        pytest.raises(Unverified, match="s old"),
    ):
        client.bank(world.name)


def test_an_old_leaf_under_a_new_header_is_refused(world):
    def splice(response):
        response.leaf.CopyFrom(world.old_proof.leaf)
        response.leaf_path.CopyFrom(world.old_proof.leaf_path)

    with (
        through_mock(world, GetProof=splice) as client,
        pytest.raises(Unverified, match="not in the state"),
    ):
        client.bank(world.name)


def test_an_answer_from_another_chain_is_refused(world):
    other = Trust.genesis(world.genesis.model_copy(update={"chain_id": "other"}))
    for trust, cause in [
        (other, "not 'other'"),
        (Trust.header(2, bytes(32)), "not the trusted one"),
    ]:
        with through_mock(world, trust) as client, pytest.raises(Unverified, match=cause):
            client.bank(world.name)


def test_a_carried_over_bank_and_a_rollback_verify(live, client, devnet, tmp_path):
    live.play()
    admin, origin = enrolled(client, devnet), Origin(live.name, 1, live.status().bank_id)
    heir = LiveSchema(client, devnet, tmp_path, origin=origin, admins=(admin.address,), approvals=1)
    heir.play()
    client.propose(admin, heir.name, pb.Change(rollback={"round": 0}))
    eventually(lambda: heir.status().closed_rounds == 2)

    trust = Trust.genesis(devnet.nodes[0].genesis_file, expires=False)
    with Client(client.endpoint, trust=trust) as wary:
        banks = [wary.bank(heir.name, number) for number in (0, 1, 2, None)]
        assert banks == [bank_of(prior(), times) for times in (1, 2, 1, 1)]
        assert wary.round(heir.name).outcome == pb.OUTCOME_ROLLED_BACK
        assert wary.aggregate(heir.name) == client.aggregate(heir.name)
    assert client.aggregate(heir.name)[0].round == client.sybil_bound(heir.name).round == 1
