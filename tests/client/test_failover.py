import os
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from priorchain import Client
from priorchain import v1 as pb
from priorchain.client import Unavailable
from priorchain.devnet.ports import free_endpoint
from priorchain.v1 import query_service_pb2_grpc as service
from tests.live import Stage, funded, kill
from tests.world import tokens


def test_a_round_and_a_stream_go_on_as_nodes_die_and_hang(new_devnet, tmp_path, stack):
    devnet = new_devnet(3)
    orderer, second, third = devnet.endpoints()
    client = stack.enter_context(Client([third, second, orderer], timeout=3))
    stage = Stage(client, devnet, tmp_path)
    agent, validator, events = stage.agent(), stage.validator(), client.watch_rounds(stage.name)
    stage.step(agent)
    seen = [next(events)]
    assert client.endpoint == third

    kill(devnet.nodes[2].lock)
    stage.play(agent, validator)
    seen += [next(events) for _ in range(6)]
    assert [event.sequence for event in seen] == list(range(1, 8))
    assert client.endpoint == second

    os.kill(devnet.nodes[1].pid(), signal.SIGSTOP)
    stack.callback(os.kill, devnet.nodes[1].pid(), signal.SIGCONT)
    client.stake(stage.key, tokens(1))
    assert (client.endpoint, client.account(stage.key.address).staked) == (orderer, tokens(101))


class CutOff(service.QueryServiceServicer):
    def GetStatus(self, request, context):
        return pb.GetStatusResponse(problem="no block has been committed for 99 s")

    def GetAccount(self, request, context):
        return pb.GetAccountResponse()


def test_a_node_that_answers_but_has_stalled_is_passed_over(client, devnet, stack):
    key, stale = funded(client, devnet), grpc.server(ThreadPoolExecutor(1))
    service.add_QueryServiceServicer_to_server(CutOff(), stale)
    port = stale.add_insecure_port("127.0.0.1:0")
    stale.start()
    stack.callback(stale.stop, 0)
    with Client([f"127.0.0.1:{port}", client.endpoint]) as either:
        assert either.account(key.address).balance == tokens(1_000)


def test_every_node_is_tried_however_little_patience_there_is(client):
    with Client([free_endpoint(), free_endpoint(), client.endpoint], patience=0) as third:
        assert third.chain_id == client.chain_id
    with (
        Client([free_endpoint(), free_endpoint()], patience=0) as nobody,
        pytest.raises(Unavailable, match="cannot reach"),
    ):
        nobody.status()
