"""Every command and every line of Python in the guides, with a real model and real nodes."""

import json
import re
import shlex
import subprocess
import sys
import sysconfig
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest
from scipy.special import softmax

from priorchain.node.devnet import Devnet
from priorchain.simulation import tickets
from tests.live import text_of

pytestmark = pytest.mark.model
FOLDERS = {
    "mine": "argparse ast cmd configparser ftplib imaplib optparse pdb pickle smtplib",
    "holdout": "textwrap tarfile",
    "public": "inspect zipapp",
}


def write_folders():
    for folder, modules in FOLDERS.items():
        Path(folder).mkdir()
        for module in modules.split():
            source = Path(sysconfig.get_path("stdlib"), f"{module}.py").read_text()
            start = source.index("    def " if "    def " in source else "def ", len(source) // 3)
            Path(folder, f"{module}.py").write_text(source[start:][:700], newline="\r\n")


def run_blocks(text, terminal, background):
    outputs, names = {}, {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            # Otherwise PEFT asks the hub whether an adapter's local folder has a tokenizer.
            with redirect_stdout(sys.stderr), patch.dict("os.environ", HF_HUB_OFFLINE="1"):
                exec(block, names)
            continue
        for line in block.splitlines():
            program, *words = shlex.split(line)
            if line == "kill %1":
                background[0].terminate()
                assert background[0].wait(timeout=30) == 0
            elif words[-1] == "&":
                home = ["--home", terminal.home]
                background.append(
                    subprocess.Popen([sys.executable, "-m", program, *words[:-1], *home])
                )
            else:
                outputs[" ".join(words)] = terminal(*words)
    return outputs, names


def follow(*texts, terminal):
    """The JSON output of each command, by its first words; and the names that Python set."""
    background, text = [], "".join(texts)
    try:
        outputs, names = run_blocks(text, terminal, background)
    finally:
        for process in background:
            process.kill()
            process.wait()
        Devnet(terminal.home).down()
    return lambda start: next(o for words, o in outputs.items() if words.startswith(start)), names


@pytest.mark.timeout(900)
def test_three_members_get_a_private_classifier_and_forget_one(new_terminal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task = tickets.as_labelled(tickets.deal(members=9, validators=0, seed=0))
    # Only cat has the desks that ann and bob lack.
    labels = sorted({one.completion for one in task.test})
    everyone = [one for own in task.members for one in own]
    files = {
        "ann": [one for one in everyone if one.completion in labels[:3]],
        "bob": [one for one in everyone if one.completion in labels[3:6]],
        "cat": [one for one in everyone if one.completion in labels[6:]],
        "test": task.test,
    }
    for name, records in files.items():
        rows = [{"text": one.prompt, "label": one.completion} for one in records]
        pd.DataFrame(rows).to_csv(f"{name}.csv", index=False)
    Path("labels.txt").write_text("\n".join(labels))

    terminal = new_terminal()
    pages = text_of("start.md"), text_of("serving.md", "A classifier")
    output, names = follow(*pages, terminal=terminal)
    assert output("eval --kind")["estimate"]["worthwhile"]
    assert "ε" in Path("statement.html").read_text()
    shared = output("eval desks --text test.csv --alone")["accuracy"]
    assert shared["base"] < shared["alone"] < 0.8 < shared["bank"]
    assert output("eval desks --text test.csv --with-own")["accuracy"]["bank"] > 0.8
    assert len(pd.read_csv("labelled.csv")) == len(task.test)

    asked = output("classify desks --prompt")
    assert [names["label"]] == [names["answer"]] == asked["labels"]
    confidence = softmax(names["scores"][0]).max()
    assert confidence == pytest.approx(asked["confidences"][0], abs=1e-3)

    earned = [float(one["earned"]) for one in output("query members")["members"]]
    assert earned == pytest.approx([20] * 3, abs=0.01)
    assert all(one["gain"] > 0 for one in output("eval desks --text test.csv --by-m")["members"])
    assert output("eval desks --text test.csv --without")["accuracy"]["bank"] < shared["bank"] - 0.1
    assert output("schema approve desks 1")["status"] == "enacted"
    assert output("schema approve desks 2")["status"] == "enacted"
    offline = terminal("eval", "--bank", "desks-onnx", "--text", "test.csv")
    assert offline["accuracy"]["bank"] == shared["bank"]


@pytest.mark.timeout(900)
def test_the_readme_leads_from_a_csv_to_a_served_classifier(new_terminal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task = tickets.deal_labelled(members=3, seed=0)
    records = [one for own in task.members for one in own]
    rows = [{"text": one.prompt, "label": one.completion} for one in records]
    pd.DataFrame(rows).to_csv("tickets.csv", index=False)
    Path("labels.txt").write_text("\n".join(task.labels))
    path = text_of("../README.md", "From a CSV of tickets to a served classifier")
    output, names = follow(path, terminal=new_terminal())
    (desk,) = {one.completion for one in records if "router" in one.prompt}
    assert output("classify")["labels"] == [task.labels[names["logits"].argmax()]] == [desk]


@pytest.mark.timeout(900)
def test_the_guide_leads_from_records_to_an_adapter(new_terminal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task = tickets.deal(members=9, validators=1, seed=0)
    files = {"mine": task.members[0], "test": task.holdouts[0], "public": task.sample}
    files["mine"] += task.members[8] + task.members[1]
    for name, pairs in files.items():
        lines = (json.dumps({"prompt": p.prompt, "completion": p.completion}) for p in pairs)
        Path(f"{name}.jsonl").write_text("\n".join(lines))
    output, names = follow(
        text_of("adapters.md", "From records to an adapter"), terminal=new_terminal()
    )

    assert output("preview")["examples"][0]["learned"] == task.members[0][0].completion
    assert output("eval --model")["estimate"]["worthwhile"]
    assert output("member run")["burned"] == "0"
    exact = output("eval tickets")["exact_match"]
    assert exact["base"] == 0 < 0.4 < exact["bank"]
    generated = output("generate")
    assert generated["with_bank"] in {pair.completion for pair in files["mine"]}
    assert names["answer"] == generated["prompt"] + generated["with_bank"]


def test_a_logit_schema_leads_from_text_to_a_better_model(new_terminal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folders()
    terminal = new_terminal()
    output, _ = follow(text_of("adapters.md", "Logit schemas"), terminal=terminal)

    assert output("eval --model")["estimate"]["worthwhile"]
    outcomes = [round["outcome"] for round in output("query rounds")["rounds"]]
    assert (outcomes[0], outcomes[-1]) == ("accepted", "rejected")
    measured = output("eval notes")
    assert 0 < measured["drop_interval"][0] < measured["drop"] < measured["drop_interval"][1]
    assert measured["suggested_strength"] >= 0.75
    generated = output("generate")
    assert generated["with_bank"] != generated["without_bank"]
    assert all(token["with_bank"] > token["without_bank"] for token in generated["promoted"])
    drop = output("export notes --format logit-bias")["drop"]
    assert drop["bank"] > max(drop["logit_bias"], 0)
    assert 0 < len(json.loads(Path("notes-bias.json").read_text())) <= 300
    submitted = output("agent submit")
    assert (submitted["act"], submitted["nonzeros"]) == ("opened", 1)

    offline = ["--bank", "notes.safetensors"]
    assert terminal("eval", *offline, "--text", "holdout") == measured
    shown = terminal.text("generate", *offline, "--prompt", "a\x1b[2J", "--max-new-tokens", 3)
    assert "WITHOUT THE BANK" in shown
    assert "\x1b" not in shown
    assert "holds round" in terminal.fails("eval", *offline, "--text", "holdout", "--round", 0)
    assert "--force" in terminal.fails("export", *offline, "--out", "notes-bias.json")
