"""Every command and every line of Python in the two guides, with a real model and real nodes."""

import json
import re
import shlex
import subprocess
import sys
import sysconfig
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from priorchain.node.devnet import Devnet
from priorchain.simulation import tickets

pytestmark = pytest.mark.model
DOCS = Path(__file__).parents[2] / "docs"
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


def run_blocks(page, terminal, background):
    outputs, names = {}, {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (DOCS / page).read_text(), re.DOTALL):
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


def follow(page, terminal):
    """The JSON output of each command, by its first words; and the names that Python set."""
    background = []
    try:
        outputs, names = run_blocks(page, terminal, background)
    finally:
        for process in background:
            process.kill()
            process.wait()
        Devnet(terminal.home).down()
    return lambda start: next(o for words, o in outputs.items() if words.startswith(start)), names


@pytest.mark.timeout(900)
def test_the_guide_leads_from_records_to_an_adapter(new_terminal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task = tickets.deal(members=9, validators=1, seed=0)
    files = {"mine": task.members[0], "test": task.holdouts[0], "public": task.sample}
    files["mine"] += task.members[8] + task.members[1]
    for name, pairs in files.items():
        lines = (json.dumps({"prompt": p.prompt, "completion": p.completion}) for p in pairs)
        Path(f"{name}.jsonl").write_text("\n".join(lines))
    output, names = follow("guide.md", new_terminal())

    assert output("preview")["examples"][0]["learned"] == task.members[0][0].completion
    assert output("eval --model")["estimate"]["worthwhile"]
    assert output("member run")["burned"] == "0"
    exact = output("eval tickets")["exact_match"]
    assert exact["base"] == 0 < 0.4 < exact["bank"]
    generated = output("generate")
    assert generated["with_bank"] in {pair.completion for pair in files["mine"]}
    assert names["answer"] == generated["prompt"] + generated["with_bank"]


def test_the_guide_to_logits_leads_from_text_to_a_better_model(new_terminal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folders()
    output, _ = follow("logits.md", terminal := new_terminal())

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
