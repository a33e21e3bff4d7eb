"""Nodes must agree, so what they run on must not depend on the day that they were installed."""

import re
import tomllib
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]


def test_every_dependency_is_locked_and_installed_at_its_locked_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    lines = re.findall(r"^(\w.*?) \\$", (ROOT / "requirements.lock").read_text(), re.MULTILINE)
    pins = [pin for pin in map(Requirement, lines) if not pin.marker or pin.marker.evaluate()]
    locked = {pin.name: pin.specifier for pin in pins}
    for line in project["project"]["dependencies"] + project["dependency-groups"]["dev"]:
        name = canonicalize_name((wanted := Requirement(line)).name)
        assert name in locked, f"run scripts/lock: {name} is missing"
        assert version(name) in locked[name] & wanted.specifier, f"run scripts/setup: {name}"
