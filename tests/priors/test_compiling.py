"""Numba's cache, for a copy of the package in a process of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from priorchain.priors import simd

pytestmark = pytest.mark.slow

KERNEL = """
from simd import count_bits, kernel

@kernel()
def count(word):
    return count_bits(word)

print(count(7), sum(count.stats.cache_hits.values()))
"""


@pytest.fixture
def run(tmp_path):
    shutil.copy(simd.__file__, tmp_path)
    (tmp_path / "count.py").write_text(KERNEL)
    # Nobody, not even root, can make a folder inside a file.
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], f"{os.devnull}/none")
    command = [sys.executable, "-B", tmp_path / "count.py"]
    return lambda: subprocess.check_output(command, env=os.environ | nowhere, text=True).split()


def test_a_kernel_is_cached_until_the_instructions_change(run, tmp_path):
    assert [run(), run()] == [["3", "0"], ["3", "1"]]
    edited = Path(simd.__file__).read_text().replace("builder.ctpop(", "builder.neg(")
    (tmp_path / "simd.py").write_text(edited)
    assert run() == ["-7", "0"]


def test_a_kernel_runs_where_nothing_can_be_written(run, tmp_path):
    (tmp_path / "__pycache__").touch()
    assert run() == ["3", "0"]
