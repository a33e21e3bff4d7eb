"""What the manual shows of Python and of the commands is a promise."""

import re
from pathlib import Path
from pkgutil import resolve_name

import pytest
import torch
from typer.main import get_command

from priorchain.cli.app import app
from tests.live import LiveSchema, enrolled
from tests.member import checkpoints

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]


def flags_of(command):
    own = {flag for one in command.params for flag in one.opts + one.secondary_opts}
    return own.union(*map(flags_of, getattr(command, "commands", {}).values()))


def test_every_flag_in_the_reference_is_one_of_a_commands():
    shown = set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", (ROOT / "docs/cli.md").read_text()))
    assert len(shown) > 50
    assert shown - flags_of(get_command(app)) == {"--help"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_name_that_a_page_shows_and_every_file_that_it_links_to_is_there(page):
    text = page.read_text()
    names = re.findall(r"`(priorchain(?:\.(?!json|db)\w+)+)[`(]", text)
    for module, imported in re.findall(r"^from (priorchain\S*) import (.*)", text, re.MULTILINE):
        names += [f"{module}:{name}" for name in imported.split(", ")]
    for name in set(names) - {
        "priorchain.model",
        "priorchain.privacy",
        "priorchain.devnet",
        "priorchain.corpus",
    }:  # keys in a basis's metadata, and modules that the changelog says have moved
        assert resolve_name(name) is not None
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors_of(linked), f"{target}#{anchor}"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}


def test_the_manual_stays_short():
    assert len(MANUAL) <= 12
    assert sum(len(page.read_text().split()) for page in MANUAL) <= 20_000


def programs(heading):
    section = (ROOT / "docs/api.md").read_text().split(f"# {heading}\n")[1].split("\n#")[0]
    return re.findall(r"```python\n(.*?)```", section, re.DOTALL)


def test_the_programs_for_a_member_run(client, devnet, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PRIORCHAIN_HOME", str(devnet.folder.parent))
    rows = [{"prompt": f"Why is stove {n} cold?", "completion": " one two"} for n in range(400)]
    names = {"public": rows[:80], "mine": rows[80:360], "unseen": rows[360:]}
    names |= {"client": client, "key": enrolled(client, devnet)}
    names["MODEL"] = checkpoints.save(tmp_path / "model")
    for program in programs("A member"):
        exec(program.replace("rounds=30", "rounds=2, budget='manual'"), names)
    assert "2 accepted" in capsys.readouterr().out
    assert names["result"].tokens > 0
    assert Path("tickets-adapter/adapter_model.safetensors").exists()


def test_the_programs_for_a_client_and_an_agent_run(client, devnet, tmp_path, capsys, monkeypatch):
    live = LiveSchema(client, devnet, tmp_path)
    live.play()
    live.key.save(tmp_path / "key.pem", "secret")
    names = {"KEY_FILE": tmp_path / "key.pem", "PASSPHRASE": "secret", "ENDPOINT": client.endpoint}

    def run(program):
        exec(program.replace('"demo"', repr(live.name)), names)

    run(*programs("The client"))
    assert (client.account(live.key.address).staked, names["prior"].nonzeros > 0) == (2e8, True)

    correction = torch.ones(live.schema.shape)
    names |= {"client": client, "folder": tmp_path / "own", "tensor": correction}
    names["my_correction"] = lambda bank: correction
    loop, once = programs("An agent of your own")
    with live.validating():
        run(loop.replace(".run()", ".run(until=lambda status: status.closed_rounds == 2)"))
        run(once)
    assert (names["record"].number, names["record"].aggregate.accepted) == (3, True)
