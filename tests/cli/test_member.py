"""`member run`, with real nodes, a process for each member and a tiny model."""

import json
import logging
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from priorchain.member.kinds.adapter.learning import Learner
from priorchain.node.devnet import Devnet
from priorchain.node.devnet.ports import free_endpoint
from tests.cli.conftest import Terminal
from tests.live import eventually, get, manual
from tests.member import checkpoints

pytestmark = pytest.mark.slow
UNIT = Path(__file__).parents[2] / "deploy/systemd/priorchain-member@.service"
PATIENCE = 240  # seconds, for several interpreters to load torch on a busy machine


def write_pairs(name, numbers):
    with Path(name).open("a") as file:
        for number in numbers:
            pair = {"prompt": f"Why is boiler {number} cold?", "completion": " one two"}
            print(json.dumps(pair), file=file)


class Process:
    def __init__(self, stack, home, *arguments):
        command = [sys.executable, "-m", "priorchain", *arguments, "--home", home, "--json"]
        self._log = Path(f"{id(self)}.log")
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=subprocess.PIPE, stderr=log
            )
        stack.enter_context(self.process)
        stack.callback(self.process.kill)

    @property
    def log(self):
        return self._log.read_text()

    def says(self, words):
        eventually(lambda: self.process.poll() is not None or words in self.log, PATIENCE)
        assert words in self.log

    def result(self):
        return json.loads(self.process.communicate(timeout=PATIENCE)[0])


@pytest.fixture
def model_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pairs("public.jsonl", range(1_000, 1_080))
    return checkpoints.save(tmp_path / "model")


@pytest.fixture
def create(terminal, model_folder):
    def make(kind):
        key = terminal.new_key(1_000)
        terminal("register", key)
        size = ["--rank", 4] if kind == "adapter" else ["--features", 4, "--no-protect-general"]
        terminal(
            *("schema", "create", key, "--key", key, "--kind", kind, *size),
            *("--model", model_folder, "--sample", "public.jsonl", "--interval", 0),
            *("--open", "--no-privacy"),
        )
        return key

    return make


@pytest.mark.timeout(600)
def test_three_members_that_start_apart_play_their_first_round_together(
    model_folder, new_terminal, stack
):
    terminal, keys = new_terminal(), ["ann", "bob", "cat"]
    stack.callback(Devnet(terminal.home).down)
    for at, key in enumerate(keys):
        write_pairs(f"{key}.jsonl", range(100 * at, 100 * at + 80))
    script = manual("adapters.md")["three members"].replace("$MODEL", model_folder)
    commands = [line.removesuffix("&").split()[1:] for line in script.splitlines()]
    assert len(commands) == 12
    for command in commands[:-3]:
        terminal(*command)
    ann, bob, cat = ([*command, "--rounds", 2] for command in commands[-3:])

    first = Process(stack, terminal.home, *ann)
    first.says("before the first round: waiting for")
    assert "already runs, as process" in terminal.fails(*ann)
    second = Process(stack, terminal.home, *bob)
    second.says(f"waiting for {terminal('keys', 'show', 'cat')['address']} to join")
    results = [terminal(*cat), first.result(), second.result()]

    assert terminal("query", "rounds", "tickets")["total_gain"] is None
    page = get(f"{Devnet(terminal.home).status()[0].explorer.rstrip('/')}/schemas/tickets")[1]
    assert ("ε = 8" in page, "measure no gain" in page) == (True, True)
    played = terminal("query", "round", "tickets", "--round", 1)
    assert [turn["act"] for turn in played["submissions"] + played["appraisals"]] == ["opened"] * 6
    assert {(r["rounds"], r["stake"], r["burned"]) for r in results} == {(2, "100", "0")}
    assert all(float(pay) > 0 for result in results for pay in result["earned_as"].values())
    protecting, spending, *_ = second.log.splitlines()
    assert protecting.startswith("Protecting each record at ε = 8")
    assert spending.startswith("Will register as bob, stake 100, take a seat")
    assert re.search(
        r"round 1: accepted; earned [\d.]+ as agent and [\d.]+ as validator", first.log
    )


@pytest.mark.parametrize("kind", ["adapter", "logits"])
def test_a_refused_text_costs_nothing_and_a_restart_stakes_nothing(terminal, create, kind, caplog):
    caplog.set_level(logging.INFO)
    schema, key = create(kind), terminal.new_key(1_000)
    run = ["member", "run", schema, "--key", key, "--stake", 300, "--wait-for", 1, "--rounds", 1]
    run += ["--no-privacy"]
    write_pairs("mine.jsonl", range(2))
    status, _, err = terminal.run(*run, "--text", "mine.jsonl")
    assert (status, "stake 300" in caplog.text, "--holdout" in err) == (78, True, True)
    assert terminal("account", key)["balance"] == "1000"

    write_pairs("mine.jsonl", range(2, 80))
    before = terminal(*run, "--text", "mine.jsonl")
    write_pairs("mine.jsonl", range(80, 160))
    after = terminal(*run, "--text", "mine.jsonl")
    assert (after["stake"], after["rounds"]) == ("300", 1)
    assert after["holdout_tokens"] > before["holdout_tokens"]
    assert after["tokens"] > 2 * before["tokens"]

    write_pairs("apart.jsonl", range(80, 160))
    given = terminal(*run, "--text", "mine.jsonl", "--holdout", "apart.jsonl")
    assert given["tokens"] == before["tokens"] + before["holdout_tokens"]


def test_a_carried_bank_is_judged_on_the_holdout_that_it_never_saw(terminal, create, model_folder):
    key = old = create("adapter")
    options = ["--key", key, "--text", "mine.jsonl", "--wait-for", 1, "--rounds", 1, "--no-privacy"]
    write_pairs("mine.jsonl", range(40))
    before = terminal("member", "run", old, *options)
    source = ["--from", old, "--model", model_folder, "--sample", "public.jsonl"]
    terminal("schema", "create", f"{old}-2", "--key", key, *source)
    write_pairs("mine.jsonl", range(40, 400))
    after = terminal("member", "run", f"{old}-2", *options)
    assert after["holdout_tokens"] == before["holdout_tokens"]


def test_the_service_needs_only_an_operating_key_and_takes_up_new_text(
    terminal, new_terminal, create, client, stack, monkeypatch
):
    schema, owner, server = create("adapter"), terminal.new_key(1_000), new_terminal("server")
    Path("passphrase").write_text("a credential\n")
    hot = server("keys", "new", "hot", "--passphrase-file", "passphrase")["address"]
    Path("text").mkdir()
    write_pairs("text/a.jsonl", range(80))
    options = f"--key hot --account {terminal('keys', 'show', owner)['address']} --text text"
    options += " --no-privacy"
    monkeypatch.setenv("OPTIONS", f"{options} --wait-for 1 --node {client.endpoint}")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(Path.cwd()))
    (start,) = re.findall("^ExecStart=/usr/bin/env priorchain (.*)", UNIT.read_text(), re.M)
    run = shlex.split(os.path.expandvars(start.replace("%i", schema)))

    assert server.run(*run, "--node", free_endpoint())[0] == 75
    terminal("authorise", owner, hot)
    assert "must run `priorchain member join" in server.fails(*run)
    assert server.run(*run)[0] == 78
    assert "RestartPreventExitStatus=2 78" in UNIT.read_text()
    for _ in range(2):
        joined = terminal("member", "join", schema, "--key", owner, "--operator", hot)
        assert (joined["stake"], joined["operators"]) == ("100", [hot])

    member = Process(stack, server.home, *run)
    member.says("round 1: accepted")
    with Path("text/a.jsonl").open("a") as file:
        print('{"prompt": "Why is', end="", file=file, flush=True)
        member.says("is not JSON")
        print(' it cold?", "completion": " one two"}', file=file)
    write_pairs("text/b.jsonl", range(80, 160))
    eventually(lambda: member.log.count("Learning from") >= 3, PATIENCE)
    member.says(f"round {client.schema_status(schema).closed_rounds + 2}: ")
    member.process.terminate()
    assert member.result()["documents"] == 161
    (first, holdout), *_, (second, grown) = re.findall(
        r"from (\d+) tokens, .* on (\d+)", member.log
    )
    assert (int(second) > 2 * int(first), int(grown) > int(holdout)) == (True, True)


def test_a_run_can_be_watched_and_running_out_of_memory_costs_no_bond(
    terminal, create, client, stack, monkeypatch
):
    schema, key, endpoint = create("adapter"), terminal.new_key(1_000), free_endpoint()
    write_pairs("a.jsonl", range(80))
    run = ["member", "run", schema, "--key", key, "--text", "a.jsonl", "--no-privacy"]
    run += ["--wait-for", 1]
    assert "stay on this machine" in terminal.fails(*run, "--metrics", "0.0.0.0:9000")

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "__call__", lambda *_: torch.empty(2**60, dtype=torch.uint8))
        status, _, said = terminal.run(*run)
    assert (status, said.splitlines()[-1][:29]) == (78, "error: out of memory: --dtype")
    assert terminal("account", key)["bonded"] == "0"

    member = Process(stack, terminal.home, *run, "--rounds", 500, "--metrics", endpoint)
    member.says("of your records; round 1 of 500")
    member.says("round 2 of 500, about")
    _, metrics = get(f"http://{endpoint}/metrics")
    assert 'priorchain_member_latest{what="own_accuracy"}' in metrics
    assert 'priorchain_member_rounds_total{outcome="accepted"}' in metrics


def test_a_member_whose_node_is_away_stops_on_a_signal_with_its_summary(
    new_devnet, model_folder, stack, capsys
):
    devnet = new_devnet(1)
    terminal = Terminal(devnet.folder.parent, capsys)
    key, design = terminal.new_key(2_000), ["--model", model_folder, "--sample", "public.jsonl"]
    terminal("register", key)
    terms = ["--kind", "adapter", "--no-privacy", "--fund", 600, "--interval", 3_600]
    terminal("schema", "create", "s", "--key", key, *design, *terms)
    write_pairs("a.jsonl", range(80))
    run = ["member", "run", "s", "--key", key, "--text", "a.jsonl", "--no-privacy"]
    member = Process(stack, terminal.home, *run)
    member.says("round 1: ")
    devnet.down()
    member.says("trying again")
    member.process.terminate()
    assert (member.result()["rounds"], member.process.returncode) == (1, 0)
