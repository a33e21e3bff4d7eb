"""The ABCI contract, without CometBFT."""

import io
import socket
import sqlite3
from contextlib import closing

import pytest
from google.protobuf import proto
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from priorchain import v1 as pb
from priorchain.node.consensus import mempool
from priorchain.node.consensus.cometbft import abci, binary
from priorchain.node.consensus.cometbft.application import Application
from priorchain.node.consensus.mempool import Mempool
from priorchain_ledger import Fault
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Receipt, StoredBlock
from tests.in_process import ALICE, BANKER, CHAIN_ID, NODE, OTHER_NODE, tokens


class Abci:
    def __init__(self, chain):
        self.chain = chain
        self.answer = Application(
            chain.machine, Mempool(chain.machine), chain.machine.commit
        ).answer

    def __call__(self, **request):
        (kind,) = request
        response = self.answer(pb.AbciRequest(**request))
        assert response.WhichOneof("value") == kind
        return getattr(response, kind)

    def block(self, *txs):
        height = self(info={}).last_block_height + 1
        return {"txs": txs, "height": height, "time": {"seconds": height}}

    def commit(self, *txs):
        result = self(finalize_block=self.block(*txs))
        self(commit={})
        return result

    def accepts(self, tx, is_recheck=False):
        return self(check_tx={"tx": tx, "is_recheck": is_recheck}).code == 0


@pytest.fixture
def app(chain):
    return Abci(chain)


def stakes(chain, count):
    return [chain.sign(ALICE, nonce=nonce, stake={"amount": 1}) for nonce in range(count)]


def test_repeated_calls_and_restarts_give_the_state_of_a_single_run(new_chain):
    steady, shaken = Abci(new_chain()), new_chain()
    first = [Abci(shaken)(init_chain={"chain_id": CHAIN_ID}).app_hash for _ in range(2)]
    assert first == [steady(init_chain={"chain_id": CHAIN_ID}).app_hash] * 2
    for tx in stakes(shaken, 5):
        app = Abci(shaken)
        before = app(info={})
        app(finalize_block=app.block(tx))
        assert app(info={}) == before
        assert app.commit(tx) == steady.commit(tx)
        shaken.restart()
    assert Abci(shaken)(info={}) == steady(info={})
    assert shaken.held(ALICE, Pool.STAKED) == 5


def test_cometbft_starting_another_chain_is_a_fault(app):
    with pytest.raises(Fault, match="not this ledger's"):
        app(init_chain={"chain_id": "other"})


def test_ten_queued_five_committed_and_an_eleventh_is_accepted_before_any_recheck(app, chain):
    txs = stakes(chain, 11)
    assert all(app.accepts(tx) for tx in [*txs[:10], txs[3]])
    app.commit(*txs[:5])
    assert app.accepts(txs[10])
    assert [app.accepts(tx, is_recheck=True) for tx in txs] == [False] * 5 + [True] * 6
    assert not app.accepts(txs[0])
    assert app(prepare_proposal={"max_tx_bytes": 10**6}).txs == txs[5:]


def test_a_transaction_that_no_proposer_takes_is_dropped_in_the_end(app, chain):
    (tx,) = stakes(chain, 1)
    app.accepts(tx)
    for _ in range(mempool.MAX_BLOCKS_WAITED):
        assert app.accepts(tx, is_recheck=True)
        app.commit()
    assert not app.accepts(tx, is_recheck=True)


def test_a_proposal_of_tiny_transactions_fits_when_encoded(app, chain):
    txs = stakes(chain, 50)
    assert all(map(app.accepts, txs))
    exact = pb.AbciBlock(txs=txs[:40]).ByteSize()  # CometBFT's block has the same repeated field
    counts = [
        len(app(prepare_proposal={"max_tx_bytes": driver}).txs) for driver in (exact, exact - 1, -1)
    ]
    assert counts == [40, 39, 0]


def test_a_proposal_past_the_limits_is_rejected(app):
    def verdict(*txs, **changes):
        return app(process_proposal=app.block(*txs) | changes).status

    assert verdict(b"junk") == pb.ABCI_VERDICT_ACCEPT
    assert verdict(*[b""] * 2_001) == verdict(bytes(2**22 + 1)) == pb.ABCI_VERDICT_REJECT
    assert verdict(height=-1) == pb.ABCI_VERDICT_REJECT


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=50)
@given(
    st.lists(st.binary(max_size=60), max_size=4),
    st.binary(max_size=24),
    st.integers(-(2**63), 2**63 - 1),
)
def test_garbage_gets_a_well_formed_reply(app, txs, address, number):
    misbehavior = [{"validator": {"address": address}, "height": number}]
    block = app.block(*txs) | {"misbehavior": misbehavior, "time": {"seconds": number}}
    assert not any(map(app.accepts, txs))
    assert app(query={}).code
    assert app(process_proposal=block).status == pb.ABCI_VERDICT_ACCEPT
    assert [result.code for result in app(finalize_block=block).tx_results] == [1] * len(txs)
    assert app(list_snapshots={}) == pb.AbciEmpty()
    assert app.answer(pb.AbciRequest()).HasField("exception")


@pytest.mark.slow
def test_a_locked_database_stops_the_block_and_fails_no_transaction(app, chain):
    (tx,) = stakes(chain, 1)
    with closing(sqlite3.connect(chain.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(Fault, match="locked"):
            app.commit(tx)
    assert chain.scan(Receipt) == []
    chain.restart()
    assert Abci(chain).commit(tx).tx_results[0].code == 0


@pytest.mark.parametrize(
    ("sizes", "chunk"),
    [([0, 1, 200], 1), ([5] * 2_000, 2**30), ([8 * 2**20], 2**30)],
    ids=["byte by byte", "many per read", "full size"],
)
def test_frames_are_read_however_they_arrive(app, tmp_path_factory, sizes, chunk):
    requests = [
        *(pb.AbciRequest(echo={"message": "x" * size}) for size in sizes),
        pb.AbciRequest(flush={}),
    ]
    stream, path = io.BytesIO(), tmp_path_factory.mktemp("s") / "abci"
    for request in requests:
        proto.serialize_length_prefixed(request, stream)
    data = stream.getvalue()
    with abci.listening(path, app.answer), socket.socket(socket.AF_UNIX) as peer:
        peer.connect(str(path))
        for start in range(0, len(data), chunk):
            peer.sendall(data[start : start + chunk])
        with peer.makefile("rb") as replies:
            echoes = [proto.parse_length_prefixed(pb.AbciResponse, replies) for _ in requests]
    assert [len(reply.echo.message) for reply in echoes[:-1]] == sizes
    assert echoes[-1].HasField("flush")


def test_without_go_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.delenv(binary.SETTING, raising=False)
    for variable in ("PATH", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    with pytest.raises(binary.NotInstalled, match=r"install Go 1\.25.*cometbft@v0\.40\.1"):
        binary.cometbft()


def test_a_due_fence_is_the_only_proposal_and_cometbft_is_told_of_the_version(app, chain):
    for owner in (NODE, OTHER_NODE):
        chain.send(BANKER, transfer={"recipient": owner.address, "amount": tokens(1)})
        chain.signal(owner, delay=0)
    fence = app(prepare_proposal={"max_tx_bytes": 10**6}).txs
    verdicts = [app(process_proposal=app.block(*txs)).status for txs in (fence, [], fence[1:])]
    assert verdicts == [pb.ABCI_VERDICT_ACCEPT, *[pb.ABCI_VERDICT_REJECT] * 2]
    assert app(info={}).app_version == 1
    result = app.commit(*fence)
    assert (len(result.tx_results), result.consensus_param_updates.version.app) == (len(fence), 2)
    assert app(info={}).app_version == 2
    assert not app.commit().HasField("consensus_param_updates")


@pytest.mark.parametrize(("version", "stored"), [(1, []), (2, [b"a" * 20, b"c" * 20])])
def test_a_block_is_stored_with_the_nodes_that_voted_either_way(new_chain, version, stored):
    app = Abci(new_chain(version=version, engine="cometbft"))
    kinds = [pb.COMET_VOTE_KIND_COMMIT, pb.COMET_VOTE_KIND_ABSENT, pb.COMET_VOTE_KIND_NIL]
    votes = [
        {"validator": {"address": name * 20}, "block_id_flag": kind}
        for name, kind in zip([b"a", b"b", b"c"], kinds, strict=True)
    ]
    app(finalize_block=app.block() | {"last_commit": {"votes": votes}})
    app(commit={})
    assert pb.Block.FromString(app.chain.scan(StoredBlock, 1)[0].data).signers == stored
