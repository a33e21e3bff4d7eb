"""The commands on an adapter schema, with real nodes and a tiny chat model."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from priorchain import v1 as pb
from priorchain.client import Client
from priorchain.priors import Prior
from priorchain.roles import Agent, Journal
from tests.live import eventually, get
from tests.member import checkpoints

pytestmark = pytest.mark.slow


@pytest.fixture
def member(terminal, tmp_path, monkeypatch):
    """The arguments that name a new schema, and a key with both of its seats."""
    monkeypatch.chdir(tmp_path)
    model = checkpoints.save(tmp_path / "model", template=checkpoints.CHATML)
    with (tmp_path / "chats.jsonl").open("w") as file:
        for number in range(80):
            turns = {"user": f"Why is boiler {number} cold?", "assistant": "one two"}
            messages = [{"role": role, "content": text} for role, text in turns.items()]
            print(json.dumps({"messages": messages}), file=file)
    key = terminal.new_key(1_000)
    terminal("register", key)
    terminal("stake", key, 100)
    made = terminal(
        *("schema", "create", key, "--key", key, "--kind", "adapter", "--rank", 4),
        *("--model", model, "--sample", "chats.jsonl", "--interval", 0),
        *("--no-privacy", "--no-protect-general"),
    )
    assert (made["kind"], made["basis_kind"]) == ("adapter", "lora-f16/1")
    for role in ("agent", "validator"):
        terminal("schema", "join", key, "--key", key, "--as", role)
    return key, "--key", key


def test_a_member_trains_measures_and_ships_an_adapter(terminal, devnet, member, stack):
    name, text = member[0], ("--text", "chats.jsonl")
    command = [
        sys.executable,
        "-m",
        "priorchain",
        "validator",
        "run",
        *member,
        *text,
        "--no-privacy",
    ]
    validator = stack.enter_context(subprocess.Popen([*command, "--home", terminal.home]))
    stack.callback(validator.kill)
    ran = terminal("agent", "run", *member, *text, "--rounds", 4, "--no-privacy")
    assert (ran["rounds"], ran["burned"], ran["documents"]) == (4, "0", 80)

    bank = terminal("query", "bank", name, "--top", 2)
    assert (bank["kind"], bank["rank"], bank["layers"]) == ("adapter", 4, 5)
    assert [row["layer"][:13] for row in bank["top_layers"]] == ["model.layers."] * 2
    url = f"{devnet.status()[0].explorer.rstrip('/')}/schemas/{name}"
    assert "LoRA of rank 4 on 5 layers" in get(url)[1]
    eventually(lambda: "_proj" in get(url)[1])

    measured = terminal("eval", name, *text, "--fit")
    assert measured["tokens"] == 80 * 4  # three for the answer, and the end of the turn
    assert 0 < measured["drop_interval"][0] <= measured["drop"]
    assert set(measured["exact_match"]) == {"base", "bank"}
    assert [example["expected"] for example in measured["examples"]] == ["one two"] * 3
    assert measured["estimate"]["drop"] > 0
    assert terminal("eval", "--model", "model", *text)["tokens"] == measured["tokens"]
    asked = ("generate", name, "--prompt", "Why?", "--max-new-tokens", 4, "--temperature", 0)
    assert terminal(*asked, "--chat")["without_bank"] != terminal(*asked)["without_bank"]

    for format in ("merged", "gguf", "safetensors"):
        assert terminal("export", name, "--format", format, "--out", format)["round"] == 4
        assert terminal("verify", format)["round"] == 4
    assert terminal("eval", "--bank", "safetensors", *text)["drop"] == measured["drop"]
    terminal("export", name, "--format", "peft", "--out", "peft", "--strength", 1.5)
    submitted = terminal("agent", "submit", *member, "--prior", "peft")
    assert (submitted["round"], submitted["act"]) == (5, "opened")


def test_a_private_member_spends_its_budget_once_and_then_passes(terminal, member, caplog):
    name, text = member[0], ("--text", "chats.jsonl")
    private = ("--epsilon", 8, "--private-rounds", 2, "--budget", name)
    for members, pays in [(256, True), (1, False)]:
        asked = ("--epsilon", 50 if pays else 0.1, "--members", members)
        assert terminal("eval", name, *text, *asked)["estimate"]["worthwhile"] == pays
    assert terminal("privacy")["budgets"] == []

    for _ in range(2):
        ran = terminal("member", "run", *member, *text, *private, "--rounds", 1, "--wait-for", 1)
        assert ran["burned"] == "0"
    (agent,) = terminal("privacy", "--out", "statement.md")["budgets"]
    assert (agent["releases"], agent["releases_left"]) == (2, 0)
    assert name in Path("statement.md").read_text()
    assert 7.9 < agent["spent"] <= 8
    terminal("agent", "run", *member, *text, *private, "--until-converged")
    assert "has spent ε = " in caplog.text
    assert terminal("privacy")["budgets"][0] == agent

    run = ("agent", "run", *member, *text)
    status, _, error = terminal.run(*run, "--budget", "other")
    assert (status, "another privacy budget has" in error) == (1, True)
    assert "no limit on tokens" in terminal.fails(*run, *private, "--max-tokens", 500)
    assert "not both" in terminal.fails(*run, "--delta", 1e-6, "--no-privacy")
    logits = ("--model", "model", "--kind", "logits", "--epsilon", 8)
    assert "use a schema of kind adapter" in terminal.fails("eval", *text, *logits)


def test_an_option_of_the_other_kind_is_refused(terminal, member):
    name, text = member[0], ("--text", "chats.jsonl")
    create = ("schema", "create", "other", *member[1:], "--model", "model", "--sample", text[1])
    for arguments, cause in [
        ((*create, "--kind", "adapter", "--features", 256), "--features is for"),
        ((*create, "--kind", "adapter", "--candidates", 9), "--candidates is for"),
        ((*create, "--kind", "adapter", "--probe", 0.1), "--probe is for"),
        ((*create, "--kind", "logits", "--rank", 4), "--rank is for"),
        (
            ("agent", "run", *member, *text, "--min-documents", 2, "--epsilon", 8),
            "--min-documents is for",
        ),
        (("export", name, "--out", "x", "--limit", 5), "--limit is for"),
        (("export", name, "--out", "x", "--format", "logit-bias", *text), "not as logit-bias"),
        (("generate", name, "--prompt", "a", "--system", "b"), "--system needs --chat"),
        (("demo", "--kind", "adapter", "--tokens", 500), "--tokens is for"),
    ]:
        status, _, error = terminal.run(*arguments)
        assert (status != 0, cause in error) == (True, True), error


def test_an_agent_whose_text_is_now_refused_still_opens_its_seal(terminal, devnet, member):
    from priorchain.cli.keyring import Keyring

    name, key = member[0], Keyring(terminal.home / "keys").unlock(member[0])
    with Client(devnet.endpoints()) as client:
        rows, columns = client.schema(name).shape
        prior = Prior.from_signs([[1] * columns] * rows, [1] * rows)
        journal = Journal.under(terminal.home, client.chain_id, name, key.address, pb.ROLE_AGENT)
        Agent(client, key, name, journal, lambda bank: prior).step(client.schema_status(name))
        status, _, error = terminal.run(
            "agent", "run", *member, "--text", "missing.jsonl", "--no-privacy"
        )
        assert (status != 0, "missing.jsonl" in error) == (True, True)
        assert client.round(name, 1).submissions[0].act == pb.ACT_OPENED
