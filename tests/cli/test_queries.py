import json
import re
from concurrent.futures import ThreadPoolExecutor

import grpc

from priorchain import v1 as pb
from priorchain.member.kinds.logits import LogitsInfo
from priorchain.v1 import query_service_pb2_grpc as service
from tests.in_process import ALICE, HARMFUL, prior, tokens
from tests.live import LiveSchema, connect


def test_queries_show_a_round_in_peoples_units(terminal, client, devnet, tmp_path):
    live = LiveSchema(client, devnet, tmp_path, basis_kind=LogitsInfo.basis_kind)
    client.fund(live.key, live.name, tokens(70))
    live.play()
    aggregate = terminal("query", "aggregate", live.name)
    assert (aggregate["id"], aggregate["quality"], aggregate["gain"]) == (
        prior().id.hex(),
        0.75,
        0.009,
    )
    assert terminal("query", "rounds", live.name)["rounds"][0]["aggregate_id"] == aggregate["id"]
    assert terminal("query", "rounds", live.name)["perplexity_drop_percent"] == 0.896
    for command in (("query", "round"), ("schema", "show")):
        assert client.identity(live.key.address).name in terminal.text(*command, live.name)
    record = terminal("query", "round", live.name, "--round", 1)
    assert (record["outcome"], record["submissions"][0]["reward"]) == ("accepted", "50")
    bank = terminal("query", "bank", live.name)
    assert (bank["id"], bank["nonzeros"]) == (record["bank_id"], 6)
    assert terminal("query", "bank", live.name, "--round", 0)["top_tokens"] == []
    assert terminal("query", "sybil-bound", live.name, "--stake", "250")["seats"] == 2
    certain = [terminal("query", "sybil-bound", live.name, "--stake", s) for s in (30, 50)]
    assert [found["certificate"]["certain_share"] for found in certain] == [1, 0]
    assert terminal("schema", "show", live.name)["pool"] == "10"
    assert live.name in terminal.text("schema", "list")
    assert "accepted" in terminal.text("query", "round", live.name)
    assert "no closed round 2" in terminal.fails("query", "aggregate", live.name, "--round", 2)


def test_status_says_who_is_awaited_and_why_a_bond_was_burned(terminal, live):
    agent, validator = live.agent(), live.validator(gain=HARMFUL)
    for participant in (agent, agent):
        live.step(participant)
    seat = terminal("status", live.key.address)["seats"][0]
    assert (seat["phase"], seat["window"], seat["awaited"]) == (
        "validate",
        "seal",
        [live.key.address],
    )
    assert "awaiting you" in terminal.text("status", live.key.address)
    for participant in (validator, validator):
        live.step(participant)
    (payout,) = terminal("status", live.key.address)["payouts"]
    assert (payout["cause"], payout["burned"], payout["round"]) == ("harmful_prior", "25", 1)


def test_a_tokens_text_cannot_steer_the_terminal(terminal, client, devnet, tmp_path):
    words = ("\x1b[2J",) * 5
    live = LiveSchema(
        client, devnet, tmp_path, basis_kind=LogitsInfo.basis_kind, candidate_text=words
    )
    live.play()
    shown = terminal.text("query", "bank", live.name)
    assert "\x1b" not in shown
    assert r"\x1b[2J" in shown


def test_a_verified_query_names_a_header_that_the_next_can_trust(
    terminal, client, live, new_terminal
):
    live.play()
    verified = terminal("query", "aggregate", live.name, "--verify")
    header = verified.pop("verified_by")
    assert verified == terminal("query", "aggregate", live.name)

    stranger, ask = new_terminal(), ["query", "bank", live.name, "--node", client.endpoint]
    assert stranger(*ask, "--trust", header)["id"] == live.status().bank_id.hex()
    assert "HEIGHT:HASH" in stranger.fails(*ask, "--trust", "7")
    stranger = new_terminal("another")
    assert "no genesis or trusted header" in stranger.fails(*ask, "--verify")
    stranger("genesis", "new")
    assert stranger.fails(*ask, "--verify").startswith("UNVERIFIED: the answer is from chain")


def test_a_home_starts_from_the_last_header_that_it_verified(new_devnet, new_terminal):
    devnet, stranger = new_devnet(1), new_terminal("stranger")
    with connect(devnet, 0) as client:
        name = LiveSchema(client, devnet, stranger.home).name
    genesis = json.loads(devnet.nodes[0].genesis_file.read_text())
    genesis["time_ms"] -= genesis["parameters"]["unbonding_ms"]
    stranger.home.mkdir(exist_ok=True)
    (stranger.home / "genesis.json").write_text(json.dumps(genesis))
    ask = ("query", "bank", name, "--node", client.endpoint, "--verify")
    assert re.search("the genesis is .* s old.* --trust", stranger.fails(*ask))
    header = new_terminal("home0")("query", "bank", name, "--verify")["verified_by"]
    assert stranger(*ask, "--trust", header)["id"] == stranger(*ask)["id"]


class Hostile(service.QueryServiceServicer):
    """A node whose every word is an escape sequence."""

    text = "\x1b]0;title\x07\x9b2J\r\u202e"

    def GetAccount(self, request, context):
        return pb.GetAccountResponse(account={"name": self.text, "operators": [self.text]})

    def ListSeats(self, request, context):
        return pb.ListSeatsResponse(seats=[{"schema": self.text, "role": pb.ROLE_AGENT}])

    def GetSchemaStatus(self, request, context):
        return pb.GetSchemaStatusResponse(status={"open_round": 1})

    def GetRound(self, request, context):
        return pb.GetRoundResponse(round={"awaited": [self.text]})

    def ListRounds(self, request, context):
        return pb.ListRoundsResponse()

    def ListPayouts(self, request, context):
        return pb.ListPayoutsResponse(payouts=[{"schema": self.text}])

    def GetSchema(self, request, context):
        context.abort(grpc.StatusCode.INTERNAL, self.text)


def test_nothing_that_a_node_says_can_steer_the_terminal(terminal, stack):
    node = grpc.server(ThreadPoolExecutor(1))
    service.add_QueryServiceServicer_to_server(Hostile(), node)
    port = node.add_insecure_port("127.0.0.1:0")
    node.start()
    stack.callback(node.stop, 0)
    for command in (["status", ALICE.address], ["schema", "show", "any"]):
        for style in ([], ["--json"]):
            _, out, err = terminal.run(*command, *style, "--node", f"127.0.0.1:{port}")
            assert "]0;title" in out + err
            assert (out + err).replace("\n", "").isprintable()
