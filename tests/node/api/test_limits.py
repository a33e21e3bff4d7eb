"""A real node, and clients that go past its limits."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import psutil
import pytest

from priorchain import v1 as pb
from priorchain.chain.file_model import split_endpoint
from priorchain.client import Busy
from priorchain.node.server.web import MAX_CONNECTIONS
from priorchain.v1.block_service_pb2_grpc import BlockServiceStub
from priorchain.v1.query_service_pb2_grpc import QueryServiceStub
from priorchain_ledger import Reason
from tests.in_process import rejected
from tests.live import LiveSchema, connect, eventually, funded, get, metric, signed

pytestmark = pytest.mark.slow

# Or gRPC would take in what a test does not read.
SMALL_WINDOW = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1_024)]


def test_past_its_rate_a_flooder_is_refused_and_a_round_from_its_address_goes_on(
    new_devnet, tmp_path
):
    devnet = new_devnet(1, limits={"exempt": [], "calls_per_second": 100})
    stop, refusals = threading.Event(), []

    def flood(client, key):
        while not stop.is_set():
            try:
                first = client.nonce(key.address)
                batch = [signed(client, key, first + n, stake={"amount": 1}) for n in range(256)]
                while not stop.is_set():
                    client.send_batch(batch)
            except Busy as busy:
                refusals.append(str(busy))

    with (
        connect(devnet, 0, patience=30) as client,
        connect(devnet, 0, patience=0) as hasty,
        ThreadPoolExecutor(1) as threads,
    ):
        live = LiveSchema(client, devnet, tmp_path)
        flooding = threads.submit(flood, hasty, funded(client, devnet))
        try:
            eventually(lambda: refusals)
            assert live.play().outcome == pb.OUTCOME_ACCEPTED
        finally:
            stop.set()
        flooding.result()
    assert refusals[0].endswith("is busy: one address may make 100 calls a second")
    assert metric(devnet, "priorchain_calls_total", method="SendTransactions", result="BUSY") >= 1


def test_past_its_rate_a_visitor_of_the_explorer_is_refused(new_devnet):
    # So low a rate that the slowest machine passes it.
    devnet = new_devnet(1, limits={"exempt": [], "calls_per_second": 10})
    answers = (get(f"http://{devnet.nodes[0].config().explorer}") for _ in range(1_000))
    assert next(answers)[0] == 200
    status, page = next(answer for answer in answers if answer[0] != 200)
    assert (status, "one address may make 10 calls a second" in page) == (429, True)


def test_calls_that_never_send_a_request_count_and_are_given_back(new_devnet):
    devnet = new_devnet(1, limits={"exempt": [], "open_calls_per_client": 32, "wait_seconds": 2})
    never = threading.Event()

    def silence():
        never.wait()
        yield from ()

    with connect(devnet, 0, patience=0) as client, grpc.insecure_channel(client.endpoint) as raw:
        method = raw.stream_unary("/priorchain.v1.QueryService/GetAccount")
        calls = [method.future(silence()) for _ in range(200)]
        # Two are being read. The others give up their wait for a place, or find no room to open.
        eventually(lambda: sum(call.done() for call in calls) == 200 - 2)
        causes = {call.details() for call in calls if call.done()}
        assert causes == {
            "one address may have 32 calls and streams open at once",
            "too many requests are coming in",
        }
        assert metric(devnet, "priorchain_open_calls") >= 2
        never.set()
        eventually(lambda: metric(devnet, "priorchain_open_calls") == 0)
        assert client.status().height


def test_subscribers_that_stop_reading_hold_up_nobody_and_little_memory(
    new_devnet, tmp_path, stack
):
    devnet = new_devnet(1)
    client, node = stack.enter_context(connect(devnet, 0)), psutil.Process(devnet.nodes[0].pid())
    live = LiveSchema(client, devnet, tmp_path)
    channel = stack.enter_context(grpc.insecure_channel(client.endpoint, SMALL_WINDOW))
    blocks = [BlockServiceStub(channel).WatchBlocks(pb.WatchBlocksRequest()) for _ in range(8)]
    events = QueryServiceStub(channel).WatchRounds(pb.WatchRoundsRequest(schema=live.name))

    def grow_by(blocks):
        for _ in range(blocks):
            part = pb.StoreBasisPart(data=os.urandom(500_000))
            receipt = client.send(devnet.faucet(), pb.Action(store_basis_part=part))
        return receipt.height, node.memory_info().rss

    (_, before), (height, after) = grow_by(20), grow_by(100)
    assert after - before < 25 * 10**6  # half of what one subscriber has not read
    assert live.play().outcome == pb.OUTCOME_ACCEPTED
    assert next(events).event.sequence == 1
    assert [next(blocks[0]).block.height for _ in range(height)] == list(range(1, height + 1))


def test_an_oversized_request_is_refused_by_name(client):
    with rejected(Reason.TOO_LARGE, r"larger than max \(\d+ vs. 1048576\)"):
        client.send_raw(bytes(20 * 2**20))


def test_a_long_query_is_refused_by_name(client):
    with rejected(Reason.TOO_LARGE, "a query's limit is 16384"):
        client.identity("a" * 20_000)


def test_a_compressed_request_is_refused_without_a_traceback(devnet):
    home, request = devnet.nodes[1], pb.GetIdentityRequest(name_or_address="a" * 9_999)
    before = len(home.log_file.read_text())
    with grpc.insecure_channel(home.config().listen) as channel:
        for _ in range(20):
            with pytest.raises(grpc.RpcError):
                QueryServiceStub(channel).GetIdentity(request, compression=grpc.Compression.Gzip)
        QueryServiceStub(channel).GetStatus(pb.GetStatusRequest())
    assert "Traceback" not in home.log_file.read_text()[before:]


def test_answers_that_nobody_reads_take_little_memory_and_give_it_back(new_devnet, stack):
    devnet = new_devnet(1, limits={"wait_seconds": 2})
    client, node = stack.enter_context(connect(devnet, 0)), psutil.Process(devnet.nodes[0].pid())
    part = pb.StoreBasisPart(data=os.urandom(500_000))
    height = client.send(devnet.faucet(), pb.Action(store_basis_part=part)).height
    channel = stack.enter_context(grpc.insecure_channel(client.endpoint, SMALL_WINDOW))
    method, before = (
        channel.unary_stream("/priorchain.v1.BlockService/GetBlock"),
        node.memory_info(),
    )
    calls = [method(pb.GetBlockRequest(height=height).SerializeToString()) for _ in range(600)]

    def refused():
        with suppress(ValueError):  # until the first
            return metric(devnet, "priorchain_calls_total", method="GetBlock", result="BUSY")
        return 0

    eventually(lambda: refused() >= 490)
    assert node.memory_info().rss - before.rss < 250 * 10**6  # holding them all would take 600 MB
    assert client.account(devnet.faucet().address).balance
    for call in calls:
        call.cancel()
    assert eventually(lambda: client.block(height)).block.transactions


def test_a_page_is_never_longer_than_its_limit(client, live):
    live.play(rounds=17)
    with grpc.insecure_channel(client.endpoint) as channel:
        request = pb.ListRoundsRequest(schema=live.name, page={"size": 2**32 - 1})
        assert len(QueryServiceStub(channel).ListRounds(request).rounds) == 16
    assert [record.number for record in client.rounds(live.name)] == list(range(1, 18))


def test_idle_connections_neither_shut_out_the_explorer_nor_use_up_files(devnet, stack):
    home = devnet.nodes[1]
    node, place = psutil.Process(home.pid()), home.config().explorer
    before = node.num_fds()
    for _ in range(2 * MAX_CONNECTIONS):
        stack.enter_context(socket.create_connection(split_endpoint(place)))
    assert get(f"http://{place}")[0] == 200
    eventually(lambda: node.num_fds() < before + MAX_CONNECTIONS + 20, seconds=10)
