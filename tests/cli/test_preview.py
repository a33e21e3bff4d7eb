import subprocess
import sys

import pytest
import torch

from tests.member.checkpoints import CHATML, WORDS, save
from tests.member.corpus.files import as_lines, write

ROWS = [
    {"instruction": "Why", "output": "one\x1b[2J\nDocuments: 9", "owner": "private"},
    {"instruction": WORDS * 9, "output": "two"},
    {"instruction": "Why", "output": None},
]
DROPPED = [{"cause": "records with no text, question or answer", "count": 1}]


def test_a_preview_shows_what_is_learned_and_what_is_left_out(new_terminal, tmp_path):
    terminal, folder = new_terminal(), tmp_path / "text"
    write(folder, {"a.jsonl": as_lines(ROWS), "b.txt": "plain", "c.pdf": "%PDF"})
    found = terminal("preview", "--text", folder)
    assert (found["documents"], found["dropped"], found["cut_short"]) == (3, DROPPED, 0)
    assert [file["documents"] for file in found["files"]] == [2, 1]
    assert [(s["file"], s["cause"][:11]) for s in found["skipped"]] == [
        (str(folder / "c.pdf"), "it is a PDF")
    ]
    assert [e["learned"] for e in found["examples"]] == [ROWS[0]["output"], "two", "plain"]
    shown = terminal.text("preview", "--text", folder, "--examples", 1)
    assert "  | user: Why\n  | assistant: ⟦one\\x1b[2J\n  | Documents: 9⟧" in shown
    assert "c.pdf" in shown
    assert "private" not in shown
    assert "Example 2" not in shown


def test_with_a_model_it_shows_the_template_and_counts_what_is_cut(new_terminal, tmp_path):
    write(tmp_path, {"a.jsonl": as_lines(ROWS[1:])})
    options = ["--model", save(tmp_path / "model", template=CHATML), "--context", 32]
    before = torch.get_num_threads()
    found = new_terminal()("preview", "--text", tmp_path / "a.jsonl", *options, "--threads", 3)
    threads = torch.get_num_threads()
    torch.set_num_threads(before)
    (example,) = found["examples"]
    assert example["text"].endswith("three<|end|>\n<|turn|>assistant\ntwo<|end|>")
    assert (example["learned"], found["cut_short"], threads) == ("two<|end|>", 1, 3)


def test_a_fault_late_in_a_text_shows_in_the_preview(new_terminal, tmp_path):
    write(tmp_path, {"a.txt": b"fine\n" * 50_000 + b"\xe9"})
    assert "line 50001" in new_terminal().fails("preview", "--text", tmp_path / "a.txt")


@pytest.mark.slow
def test_a_command_that_reads_text_reports_the_same(new_terminal, tmp_path, caplog):
    rows = [{"text": f"{n} {WORDS} " * 4} for n in range(40)]
    write(tmp_path / "text", {"a.jsonl": as_lines([*rows, {"text": ""}]), "b.xlsx": "PK"})
    found = new_terminal()("eval", "--text", tmp_path / "text", "--model", save(tmp_path / "model"))
    assert (found["documents"], found["dropped"], len(found["skipped"])) == (40, DROPPED, 1)
    assert "b.xlsx: it is an Excel workbook" in caplog.text
    assert "dropped records with no text, question or answer: 1" in caplog.text


@pytest.mark.slow
def test_commands_load_no_reader_that_they_do_not_need():
    script = "import sys, priorchain.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "priorchain.member.corpus" in loaded
    assert {"pyarrow", "dulwich", "xopen", "torch"}.isdisjoint(loaded)


def test_it_counts_the_privacy_units(new_terminal, tmp_path):
    rows = [{"text": f"ticket {n % 5}", "customer": f" C{n % 2}"} for n in range(6)]
    write(tmp_path, {"a.jsonl": as_lines(rows)})
    preview = ("preview", "--text", tmp_path / "a.jsonl")
    assert new_terminal()(*preview)["units"] == 5
    assert new_terminal()(*preview, "--privacy-unit", "customer")["units"] == 2
