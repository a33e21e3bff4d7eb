"""The API as a client that is not ours sees it."""

import base64
import json
import shutil
import subprocess

import grpc
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from priorchain import v1 as pb
from priorchain.v1.block_service_pb2_grpc import BlockServiceStub
from priorchain.v1.query_service_pb2_grpc import QueryServiceStub
from priorchain.v1.transaction_service_pb2_grpc import TransactionServiceStub
from priorchain_ledger import Reason
from tests.in_process import ALICE, prior, rejected, tokens
from tests.live import eventually, funded, need, signed


@pytest.fixture
def channel(client):
    with grpc.insecure_channel(client.endpoint) as opened:
        yield opened


def refusal(method, request):
    with pytest.raises(grpc.RpcError) as caught:
        method(request, timeout=30)
    return caught.value.code(), dict(caught.value.trailing_metadata()).get("priorchain-reason")


def test_health_and_reflection_are_standard(channel):
    reflection = ProtoReflectionDescriptorDatabase(channel)
    ours = [name for name in reflection.get_services() if name.startswith("priorchain.")]
    assert len(ours) == 5
    check, serving = (
        health_pb2_grpc.HealthStub(channel).Check,
        health_pb2.HealthCheckResponse.SERVING,
    )
    asked = [health_pb2.HealthCheckRequest(service=service) for service in ["", *ours]]
    # On a busy machine a follower can lag for a moment, and says so.
    assert eventually(lambda: all(check(request).status == serving for request in asked))
    file = reflection.FindFileContainingSymbol("priorchain.v1.QueryService")
    assert "GetAggregate" in [method.name for method in file.service[0].method]


def test_grpcurl_finds_an_aggregate_by_reflection(client, live):
    need(shutil.which("grpcurl"), "grpcurl")
    record, request = live.play(), json.dumps({"schema": live.name})
    command = ["grpcurl", "-plaintext", "-d", request, client.endpoint]
    answer = json.loads(
        subprocess.check_output([*command, "priorchain.v1.QueryService/GetAggregate"])
    )
    assert base64.b64decode(answer["aggregate"]["id"]) == record.aggregate.id
    assert (answer["aggregate"]["quality"], base64.b64decode(answer["prior"])) == (
        750,
        prior().data,
    )


def test_each_transaction_of_a_batch_is_queued_or_refused_by_itself(client, devnet):
    key = funded(client, devnet)
    first, second = (signed(client, key, nonce, stake={"amount": 1}) for nonce in (0, 1))
    too_much = signed(client, key, 1, stake={"amount": tokens(5_000)})
    results = client.send_batch([first, b"\xff", too_much, first, second])
    assert [(sent.reason, sent.duplicate) for sent in results] == [
        ("", False),
        ("UNDECODABLE", False),
        ("BALANCE_TOO_LOW", False),
        ("", True),
        ("", False),
    ]
    client.await_receipt(results[-1].transaction_id)
    assert client.account(key.address).staked == 2
    with rejected(Reason.TOO_LARGE, "the limit is 256"):
        client.send_batch([first] * 257)


def test_a_refused_transaction_has_a_status_and_a_reason_and_costs_nothing(
    channel, client, devnet, live
):
    key = funded(client, devnet)
    client.stake(key, tokens(1))
    before = client.account(key.address)
    good = signed(client, key, stake={"amount": 1})
    cases = [
        (good[:-1] + bytes([good[-1] ^ 1]), StatusCode.UNAUTHENTICATED, "BAD_SIGNATURE"),
        (signed(client, key, nonce=0, stake={"amount": 1}), StatusCode.ABORTED, "NONCE_USED"),
        (bytes(600_000), StatusCode.RESOURCE_EXHAUSTED, "TOO_LARGE"),
        (bytes(2**20), StatusCode.RESOURCE_EXHAUSTED, None),
        (b"\xff", StatusCode.INVALID_ARGUMENT, "UNDECODABLE"),
        (
            signed(client, key, pass_round={"schema": live.name}),
            StatusCode.FAILED_PRECONDITION,
            "OUT_OF_PHASE",
        ),
        (signed(client, key, pass_round={"schema": "nothing"}), StatusCode.NOT_FOUND, "NOT_FOUND"),
    ]
    send = TransactionServiceStub(channel).SendTransaction
    for raw, code, reason in cases:
        assert refusal(send, pb.SendTransactionRequest(transaction=raw)) == (code, reason)
    assert (client.account(key.address), client.nonce(key.address)) == (before, 1)


def test_what_does_not_exist_is_not_found(channel, live):
    queries, name = QueryServiceStub(channel), live.name
    for method, request in [
        (
            TransactionServiceStub(channel).AwaitReceipt,
            pb.AwaitReceiptRequest(transaction_id=bytes(32)),
        ),
        (BlockServiceStub(channel).GetBlock, pb.GetBlockRequest(height=2**64 - 1)),
        (queries.GetIdentity, pb.GetIdentityRequest(name_or_address="nobody")),
        (queries.GetSchema, pb.GetSchemaRequest(schema="nothing")),
        (queries.GetRound, pb.GetRoundRequest(schema=name)),
        (queries.GetBank, pb.GetBankRequest(schema=name, round=2**64 - 1)),
        (queries.GetAggregate, pb.GetAggregateRequest(schema=name)),
        (queries.GetSybilBound, pb.GetSybilBoundRequest(schema=name)),
        (queries.GetPrior, pb.GetPriorRequest(id=b"x")),
        (queries.GetBasisPart, pb.GetBasisPartRequest(id=b"x")),
    ]:
        assert refusal(method, request) == (StatusCode.NOT_FOUND, "NOT_FOUND"), request


def test_bad_arguments_are_invalid(channel):
    queries = QueryServiceStub(channel)
    request = pb.GetAccountRequest(address=ALICE.address[:-1] + "7")
    assert refusal(queries.GetAccount, request) == (StatusCode.INVALID_ARGUMENT, "BAD_ADDRESS")
    garbled = channel.unary_unary("/priorchain.v1.QueryService/GetAccount")
    assert refusal(garbled, b"\xff") == (StatusCode.INVALID_ARGUMENT, "UNDECODABLE")
    for token in ["!", "e30=", "WzEsIDJd"]:
        request = pb.ListSchemasRequest(page={"token": token})
        assert refusal(queries.ListSchemas, request) == (
            StatusCode.INVALID_ARGUMENT,
            "BAD_ARGUMENT",
        )


def test_pages_of_any_size_list_everything_once(channel, client, live):
    client.fund(live.key, live.name, tokens(200))
    live.play(rounds=2)
    queries, address = QueryServiceStub(channel), live.key.address
    for method, request, field, expected in [
        (queries.ListAccounts, pb.ListAccountsRequest(), "accounts", client.accounts()),
        (queries.ListIdentities, pb.ListIdentitiesRequest(), "identities", client.identities()),
        (queries.ListSchemas, pb.ListSchemasRequest(), "schemas", client.schemas()),
        (
            queries.ListSeats,
            pb.ListSeatsRequest(address=address),
            "seats",
            client.seats(address=address),
        ),
        (
            queries.ListRounds,
            pb.ListRoundsRequest(schema=live.name),
            "rounds",
            client.rounds(live.name),
        ),
        (
            queries.ListPayouts,
            pb.ListPayoutsRequest(address=address),
            "payouts",
            client.payouts(address),
        ),
    ]:
        request.page.size, pages = 1, []
        while not pages or request.page.token:
            response = method(request)
            pages.append(list(getattr(response, field)))
            request.page.token = response.next_page_token
        assert pages == [[item] for item in expected], field
    assert [payout.round for payout in client.payouts(address)] == [2, 2, 1, 1]
