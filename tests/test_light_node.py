"""An environment with only what `scripts/setup --node` installs, linked from this one."""

import json
import os
import subprocess
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.live import get

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
NODE = PROJECT["dependency-groups"]["node"]


def with_requirements(names):
    found, pending = {}, list(names)
    while pending:
        name = canonicalize_name(pending.pop())
        if name not in found:
            found[name] = distribution(name)
            needs = map(Requirement, found[name].requires or ())
            pending += [one.name for one in needs if not one.marker or one.marker.evaluate()]
    return list(found.values())


def test_a_node_needs_only_dependencies_of_the_project_and_they_are_small():
    assert set(NODE) < {Requirement(line).name for line in PROJECT["project"]["dependencies"]}
    files = (file.locate() for one in with_requirements(NODE) for file in one.files)
    assert sum(file.stat().st_size for file in files if file.exists()) < 500e6


@pytest.fixture
def light(tmp_path):
    """Runs a command there, and gives its JSON."""
    venv.create(tmp_path / "venv", symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path / "venv"}))
    installed = [*with_requirements(NODE), distribution("priorchain")]
    for top in {file.parts[0] for one in installed for file in one.files} - {"..", "__pycache__"}:
        (site / top).symlink_to(Path(sysconfig.get_path("purelib"), top))
    settings = {"PRIORCHAIN_HOME": str(tmp_path / "home"), "PRIORCHAIN_PASSPHRASE": "light"}

    def run(line):
        command = [tmp_path / "venv/bin/python", "-m", "priorchain", *line.split(), "--json"]
        done = subprocess.run(command, env=os.environ | settings, cwd=tmp_path, capture_output=True)
        assert done.stdout, done.stderr.decode()
        return json.loads(done.stdout)

    return run


@pytest.mark.slow
def test_it_runs_a_node_a_wallet_and_the_explorer_and_says_how_to_get_the_rest(light, live, stack):
    stack.callback(light, "devnet down")
    (node,) = light("devnet up --nodes 1")["nodes"]
    for line in ("keys new ann", "faucet ann 500", "register ann", "stake ann 100", "audit"):
        assert "error" not in light(line)
    assert light("account ann")["staked"] == "100"
    assert ">ann</a>" in get(f"{node['explorer'].rstrip('/')}/accounts")[1]

    live.play()
    elsewhere = f"{live.name} --node {live.client.endpoint}"
    assert light(f"query bank {elsewhere}")["nonzeros"] > 0
    assert light(f"schema show {elsewhere}")["closed_rounds"] == 1

    for line in ("demo", f"export {elsewhere} --out bank", "preview --text ."):
        error = light(line)["error"]
        assert (error["code"], "`scripts/setup`" in error["message"]) == ("NOT_INSTALLED", True)
