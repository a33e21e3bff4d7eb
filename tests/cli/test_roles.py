"""A user's own files, a real model, and one process for each participant."""

import argparse
import inspect
import json
import signal
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.model


def test_an_agent_and_a_validator_run_until_the_bank_converges(terminal, tmp_path):
    for name, module in {"sample": inspect, "mine": argparse, "holdout": textwrap}.items():
        (tmp_path / name).write_text(inspect.getsource(module)[4_000:], newline="\r\n")
    key, hot = terminal.new_key(funds=1_000), terminal.new_key()
    create = ["schema", "create", key, "--key", key, "--model", "distilbert/distilgpt2"]
    create += ["--sample", tmp_path / "sample", "--max-tokens", 600, "--features", 16]
    create += ["--kind", "logits", "--no-privacy"]
    create += ["--allow", key, "--interval", 0, "--min-gain", 0.02, "--no-protect-general"]
    assert "priorchain register" in terminal.fails(*create)
    terminal("register", key)
    terminal("stake", key, 100)
    assert terminal(*create)["elements"] == 17
    assert terminal.fails(*create).startswith("ALREADY_EXISTS")
    terminal("schema", "fund", key, 600, "--key", key)

    def run(role, text):
        return [
            role,
            "run",
            key,
            "--key",
            hot,
            "--account",
            key,
            "--text",
            str(tmp_path / text),
            "--max-tokens",
            "512",
            "--no-privacy",
        ]

    assert "priorchain authorise" in terminal.fails(*run("agent", "mine"))
    operator = terminal("authorise", key, hot)["operator"]
    assert terminal("account", key)["operators"] == [operator]
    assert "schema join" in terminal.fails(*run("agent", "mine"))
    for role in ("agent", "validator"):
        terminal("schema", "join", key, "--key", key, "--as", role)
    assert "no file or folder" in terminal.fails(*run("agent", "missing"))

    status, _, complaint = terminal.run(*run("agent", "mine"))
    assert (status, "--min-documents 1" in complaint) == (1, True)
    agent = [*run("agent", "mine"), "--until-converged", "--min-documents", 1]

    command = [sys.executable, "-m", "priorchain", *run("validator", "holdout")]
    with subprocess.Popen(
        [*command, "--json", "--home", terminal.home], stdout=subprocess.PIPE
    ) as validator:
        try:
            summary = terminal(*agent)
        finally:
            validator.send_signal(signal.SIGTERM)
        assert 500 < json.loads(validator.communicate()[0])["tokens"] < 512

    outcomes = [round["outcome"] for round in terminal("query", "rounds", key)["rounds"]]
    assert (outcomes[0], outcomes[-1], summary["rounds"]) == ("accepted", "rejected", len(outcomes))
    balance = terminal("account", key)["balance"]
    assert terminal(*agent)["rounds"] == 0
    assert terminal("account", key)["balance"] == balance

    assert terminal("account", hot)["balance"] == "0"
    terminal("revoke", key, hot)
    assert terminal.fails(*agent).startswith("NOT_AUTHORISED")

    assert "choose one with --as" in terminal.fails("schema", "leave", key, "--key", key)
    terminal("schema", "leave", key, "--key", key, "--as", "agent")
    assert terminal("schema", "leave", key, "--key", key)["role"] == "validator"
