import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from priorchain import Client
from priorchain import v1 as pb
from priorchain.client import Unavailable, queries
from priorchain.node.devnet.ports import free_endpoint
from priorchain.v1 import query_service_pb2_grpc as service
from tests.in_process import tokens
from tests.live import LiveSchema, kill


def test_a_round_and_a_stream_go_on_as_nodes_die_and_hang(new_devnet, tmp_path, stack):
    devnet = new_devnet(3)
    orderer, second, third = devnet.endpoints()
    client = stack.enter_context(Client([third, second, orderer], timeout=3))
    live = LiveSchema(client, devnet, tmp_path)
    agent, validator, events = live.agent(), live.validator(), client.watch_rounds(live.name)
    live.step(agent)
    seen = [next(events)]
    assert client.endpoint == third

    kill(devnet.nodes[2].lock)
    live.play(agent, validator)
    seen += [next(events) for _ in range(6)]
    assert [event.sequence for event in seen] == list(range(1, 8))
    assert client.endpoint == second

    os.kill(devnet.nodes[1].pid(), signal.SIGSTOP)
    stack.callback(os.kill, devnet.nodes[1].pid(), signal.SIGCONT)
    client.stake(live.key, tokens(1))
    assert (client.endpoint, client.account(live.key.address).staked) == (orderer, tokens(101))


def test_every_node_is_tried_however_little_patience_there_is(client):
    with Client([free_endpoint(), free_endpoint(), client.endpoint], patience=0) as third:
        assert third.chain_id == client.chain_id
    with (
        Client([free_endpoint(), free_endpoint()], patience=0) as nobody,
        pytest.raises(Unavailable, match="cannot reach"),
    ):
        nobody.status()


class Mock(service.QueryServiceServicer):
    """Answers with its own name, until it is frozen or given a problem."""

    def __init__(self, stack, name, problem=""):
        self.name, self.problem, self.awake = name, problem, threading.Event()
        self.awake.set()
        server = grpc.server(ThreadPoolExecutor(16))
        service.add_QueryServiceServicer_to_server(self, server)
        self.endpoint = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        stack.callback(server.stop, 0)
        stack.callback(self.awake.set)

    def GetStatus(self, request, context):
        self.awake.wait()
        return pb.GetStatusResponse(chain_id=self.name, problem=self.problem)

    def WatchRounds(self, request, context):
        yield pb.WatchRoundsResponse(event={"sequence": request.after + 1})
        ended = threading.Event()
        if context.add_callback(ended.set):
            ended.wait()


@pytest.mark.slow
def test_a_call_leaves_frozen_nodes_long_before_its_timeout_even_for_an_unhealthy_one(stack):
    nodes = [Mock(stack, "first"), Mock(stack, "second"), Mock(stack, "third", "wrong clock: ")]
    client = stack.enter_context(Client([node.endpoint for node in nodes], timeout=3_600))
    assert client.status().chain_id == "first"
    for node in nodes[:2]:
        node.awake.clear()
    assert client.status().chain_id == "third"


@pytest.mark.slow
def test_a_stream_leaves_a_node_that_turns_unhealthy(stack, monkeypatch):
    monkeypatch.setattr(queries, "_STREAM_SECONDS", 3_600)
    first, second = Mock(stack, "first"), Mock(stack, "second")
    client = stack.enter_context(Client([first.endpoint, second.endpoint]))
    events = client.watch_rounds("any")
    assert next(events).sequence == 1
    first.problem = "behind: "
    assert (next(events).sequence, client.endpoint) == (2, second.endpoint)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_is_not_sent_to_a_proxy(host, stack, monkeypatch):
    node = Mock(stack, "direct")
    for name in ("no_proxy", "NO_PROXY", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    for name in ("https_proxy", "grpc_proxy"):
        monkeypatch.setenv(name, f"http://{free_endpoint()}")
    with Client(node.endpoint.replace("127.0.0.1", host)) as client:
        assert client.chain_id == "direct"


def test_a_node_that_answers_but_has_stalled_is_passed_over(stack):
    nodes = [Mock(stack, "stale", "stopped: no block"), Mock(stack, "fresh")]
    with Client([node.endpoint for node in nodes]) as either:
        assert either.chain_id == "fresh"
