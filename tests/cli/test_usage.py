import os
import tomllib
from pathlib import Path

import pytest

from priorchain import cli
from priorchain.cli import output


@pytest.mark.parametrize("command", ["member run", "schema create"])
def test_help_shows_no_python_types(new_terminal, command):
    page = new_terminal().text(*command.split(), "--help")
    assert " PATH " in page
    assert not any(kind in page for kind in ("<bool>", "<list", "<int"))


def test_help_groups_the_commands_by_who_uses_them(capsys):
    assert cli.run(["--help"]) == cli.run(["keys", "--help"]) == 0
    page = capsys.readouterr().out
    places = [page.index(words) for words in ("─ Members", "│ member", "─ Node op", "│ genesis")]
    assert (places, "<bool>" in page) == (sorted(places), False)


def test_the_version_is_the_projects(capsys):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert cli.run(["--version"]) == 0
    assert capsys.readouterr().out == f"priorchain {project['version']}\n"


def test_long_work_reports_progress_in_a_log(capsys, monkeypatch):
    monkeypatch.setattr(output.time, "monotonic", iter([0, 9, 10, 11, 20]).__next__)
    with output.progress("Reading", 200) as advance:
        for _ in range(4):
            advance(40)
        monkeypatch.undo()
    lines = ["Reading...", "Reading: 40%, about 15 s left", "Reading: 80%, about 5 s left"]
    assert capsys.readouterr().err.splitlines() == lines


def test_a_name_that_is_not_utf_8_gets_one_line(terminal):
    for command in (["schema", "proposals"], ["query", "rounds"], ["account"]):
        assert "is not UTF-8" in terminal.fails(*command, os.fsdecode(b"caf\xe9"))
