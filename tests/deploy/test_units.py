import shutil
import subprocess
from pathlib import Path

import pytest

from tests.live import need

UNITS = Path(__file__).parents[2] / "deploy/systemd"


def complaints(file):
    """It exits with 0 on a setting that it ignores, so the output counts too."""
    need(shutil.which("systemd-analyze"), "systemd-analyze")
    result = subprocess.run(["systemd-analyze", "verify", file], capture_output=True, text=True)
    lines = (result.stdout + result.stderr).splitlines()
    return lines if result.returncode else [line for line in lines if "priorchain" in line]


@pytest.mark.parametrize("unit", ["priorchain-node.service", "priorchain-member@.service"])
def test_systemd_accepts_every_line(unit, tmp_path):
    assert complaints(UNITS / unit) == []
    (tmp_path / unit).write_text((UNITS / unit).read_text().replace("RestartSec", "RestartSecs"))
    assert complaints(tmp_path / unit)
